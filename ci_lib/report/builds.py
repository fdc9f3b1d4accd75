"""What the report says of a run's builds: what a change reached, what was slow to compile, and what has grown."""

from collections.abc import Iterator

from ci_lib.results.costs import CompileTime, CompileTimes, PackageSize
from ci_lib.results.impact import SelectionSummary
from ci_lib.results.run import RunResult, StageResult
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.wording import abbreviate_list, format_bytes, one_line, plural

_MOST_NAMED_TESTS = 3


def has_build_details(stage: StageResult) -> bool:
    return bool(stage.selection or stage.compile_times or stage.package_sizes)


def describe_selection(selection: SelectionSummary) -> str:
    """Return "41 of 471 tests, 612 of 7,755 compilations", and why it is so many."""
    if selection.reason_for_all:
        return f"{selection}, since {one_line(selection.reason_for_all)}"
    if selection.widest_file:
        return f"{selection}; {one_line(selection.widest_file)} reached {plural(selection.widest_file_tests, 'test')}"
    return str(selection)


def describe_compile_times(times: CompileTimes) -> str:
    text = f"{plural(times.count, 'file')} compiled in {format_seconds(times.seconds)}"
    if times.cache_hits:
        text += f", and {times.cache_hits:,} came from the compiler cache"
    if times.main_seconds:
        text += (
            f". Those that the main branch has compiled too took {_change(times.compared_seconds, times.main_seconds)}"
        )
    return text


def change_of_file(time: CompileTime) -> str:
    return _change(time.seconds, time.main_seconds) if time.main_seconds else ""


def describe_size(package: PackageSize) -> str:
    text = format_bytes(package.size)
    if package.main_size:
        text += f" ({_change(package.size, package.main_size)})"
    return text


def _change(value: float, main_value: float) -> str:
    return f"{value / main_value - 1:+.1%} against main"


def missed_tests_warning(run: RunResult) -> Iterator[str]:
    """Yield a sentence if the main branch has failed tests that a pull request would not have run."""
    if not run.missed_tests:
        return
    names = abbreviate_list([one_line(test.id, 100) for test in run.missed_tests], _MOST_NAMED_TESTS)
    build = one_line(run.missed_tests[0].vouched_by)
    yield (
        f"TEST SELECTION MISSED A FAILURE: {names} failed here, but passed in {build} "
        "with the same fingerprint, so a pull request would not have run that. Such a test is flaky, or reads "
        "something that no fingerprint covers. If that is a file, take it out of `ignore`, or name it under `data`."
    )
