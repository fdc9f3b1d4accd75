"""What ordinarily runs in a stage once it is set up: its scripts, then its tests, and then its benchmarks."""

from ci_lib.config.packages import CTestFolder
from ci_lib.executor.context import StageContext
from ci_lib.executor.scripts import require_no_forbidden_line, run_scripts


def run_scripts_and_benchmarks(context: StageContext) -> None:
    stage = context.job.stage
    run_scripts(context)
    if stage.tests:
        # The runners are slow to import, and most stages have no tests.
        from ci_lib.executor.inherited import mark_inherited_failures
        from ci_lib.executor.tests import run_suites

        run_suites(context, review_failures=mark_inherited_failures)
    if any(isinstance(source, CTestFolder) for source in stage.packages.values()):
        from ci_lib.executor.tests import list_test_packages

        list_test_packages(context)
    if stage.benchmarks:
        # The formats and the gate are slow to import, and most stages have no benchmarks.
        from ci_lib.executor.benchmarks.measure import measure

        measure(context)
    context.session.finish_output(context.log.write, context.deadline)
    require_no_forbidden_line(context)
