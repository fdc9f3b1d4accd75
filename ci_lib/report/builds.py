"""What the report says of a run's builds: what a change reached, what was slow to compile, and what has grown."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ci_lib.results.costs import CompileTime, CompileTimes
from ci_lib.results.impact import SelectionSummary
from ci_lib.results.run import RunResult, StageResult
from ci_lib.system.cancellation import format_seconds
from ci_lib.system.wording import abbreviate_list, format_bytes, one_line, plural

_MOST_NAMED_TESTS = 3


class PackageRow(NamedTuple):
    package_id: str
    stage_id: str
    size: str
    # It is empty if there is no size on the main branch to compare with.
    change: str


def package_rows(stages: Mapping[str, StageResult]) -> list[PackageRow]:
    """Return a row for each package. Those whose sizes have changed most come first."""
    packages = [
        (package_id, stage_id, package)
        for stage_id, stage in stages.items()
        for package_id, package in stage.package_sizes.items()
    ]
    rows = []
    for package_id, stage_id, package in sorted(packages, key=lambda item: -abs(item[2].growth or 0)):
        change = change_of_size(package.size, package.main_size) if package.main_size else ""
        rows.append(PackageRow(package_id, stage_id, format_bytes(package.size), change))
    return rows


def has_compiled(stage: StageResult) -> bool:
    return bool(stage.selection or stage.compile_times)


def describe_selection(selection: SelectionSummary) -> str:
    """Return "41 of 471 tests, 612 of 7,755 compilations", and why it is so many."""
    if selection.reason_for_all:
        return f"{selection}, since {one_line(selection.reason_for_all)}"
    if selection.widest_file:
        return f"{selection}; {one_line(selection.widest_file)} reached {plural(selection.widest_file_tests, 'test')}"
    return str(selection)


def describe_compile_times(times: CompileTimes) -> str:
    """Return how long the compilations took together, and how that compares with the main branch."""
    sentences = []
    if times.count:
        sentences.append(f"{plural(times.count, 'file')} compiled, with {format_seconds(times.seconds)} in all.")
    if times.main_seconds:
        change = _percentage(times.compared_seconds, times.main_seconds)
        sentences.append(f"The time of those that main has compiled too changed by {change}.")
    if times.cache_hits:
        sentences.append(f"{plural(times.cache_hits, 'file')} came from the compiler cache.")
    return " ".join(sentences)


def change_of_file(time: CompileTime) -> str:
    """Return "+12.5% (main: 40s)", or nothing if the main branch has not compiled the file."""
    if not time.main_seconds:
        return ""
    return f"{_percentage(time.seconds, time.main_seconds)} (main: {format_seconds(time.main_seconds)})"


def change_of_size(size: int, earlier_size: int) -> str:
    """Return "+3.1% (+1.2 MB)"."""
    if size == earlier_size:
        return "no change"
    sign = "+" if size > earlier_size else "-"
    return f"{_percentage(size, earlier_size)} ({sign}{format_bytes(abs(size - earlier_size))})"


def _percentage(value: float, earlier_value: float) -> str:
    return f"{value / earlier_value - 1:+.1%}"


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
