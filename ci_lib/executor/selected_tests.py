"""What a testing stage makes of the analysis that a package of tests carries."""

from collections.abc import Sequence
from functools import partial

from ci_lib.errors import StageFailed
from ci_lib.executor.context import StageContext
from ci_lib.executor.fingerprint_parts import actual_conditions
from ci_lib.impact.conditions_of_testing import whole_fingerprint
from ci_lib.impact.unchanged import built_tests, count_unchanged, result_if_idle, unchanged_results
from ci_lib.results.impact import Impact
from ci_lib.results.tests import TestResult
from ci_lib.testing.model import Test


def apply_impact(context: StageContext, suite: str, tests: Sequence[Test], impact: Impact) -> tuple[list[Test], int]:
    """Return the tests that were built, and the number of those that are unchanged. Give the latter their results.

    From here on, each result of the suite gets its fingerprint and the reason why it ran.
    """
    job = context.job
    unchanged = impact.unchanged.get(job.cell_id, {}).get(suite)
    if impact.left_out_ids and unchanged is None:
        raise StageFailed(
            f"suite {suite}: its package holds only the tests that a change reached, and was not made for this suite",
            hint="Build it again with --all-tests.",
        )
    results = context.collector.test_results
    is_narrowed = job.test_choice is not None and job.test_choice.is_narrowing
    if (job.shard is None or job.shard.number == 1) and not is_narrowed:
        for result in unchanged_results(suite, unchanged or ()):
            results.add(result)
    conditions = actual_conditions(context, suite, impact.package_digests)
    results.annotate(suite, partial(_with_fingerprint, impact, conditions))
    return built_tests(tests, impact), count_unchanged(unchanged or ())


def _with_fingerprint(impact: Impact, conditions: str, result: TestResult) -> TestResult:
    build_fingerprint = impact.fingerprints.get(result.id)
    fingerprint = whole_fingerprint(conditions, build_fingerprint) if build_fingerprint else None
    return result.model_copy(update={"fingerprint": fingerprint, "why": impact.reasons.get(result.id)})


def spare_idle_jobs(context: StageContext) -> None:
    """Give a result to each job that tests this stage's packages and has nothing to run, so that it takes no agent."""
    manifests = {name: listed.contents.manifest for name, listed in context.collector.listed_tests.items()}
    own_package_ids = {context.job.package_id(name) for name in manifests}
    results = {}
    for job in context.plan.jobs.values():
        test_packages = {received.package for received in job.package_inputs if received.holds_tests}
        if job.stage.tests and test_packages and test_packages <= own_package_ids:
            result = result_if_idle(job, context.plan, manifests, context.settings.folder)
            if result:
                results[job.id] = result
    context.record.spared = results
