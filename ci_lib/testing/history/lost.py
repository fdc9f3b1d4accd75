"""Finds the tests that ran on the main branch, and that a run has skipped or no longer has."""

from collections.abc import Iterable, Mapping

from ci_lib.results.tests import JUNIT_SUITE, LostTest
from ci_lib.testing.history.model import Origin, SuiteRecord, Verdict


def run_to_compare_with(origin: Origin, main_runs: Mapping[int, Origin]) -> int | None:
    """Return the key of the run of the main branch that should have had the same tests, if there is one."""
    comparable_ids = [run_id for run_id, main_run in main_runs.items() if _is_comparable(origin, main_run)]

    def likeness(run_id: int) -> tuple[object, ...]:
        main_run = main_runs[run_id]
        # A scheduled build often tests more than the others.
        is_scheduled_alike = (main_run.trigger == "schedule") == (origin.trigger == "schedule")
        # A branch has not lost the tests that the main branch has gained since it forked.
        is_base = not origin.is_main and main_run.commit == (origin.base or origin.commit)
        return is_scheduled_alike, is_base, main_run.started

    return max(comparable_ids, key=likeness, default=None)


def _is_comparable(origin: Origin, main_run: Origin) -> bool:
    if origin.is_main and main_run.started >= origin.started:
        return False
    return main_run.has_parameters_of(origin)


def lost_ids(record: SuiteRecord, main_verdicts: Iterable[Verdict]) -> list[str]:
    """Return the tests that ran in a run of the main branch, but not in this whole run of their suite."""
    failed_programs = _failed_programs(record)
    ids = []
    for main_verdict in main_verdicts:
        verdict = record.verdicts.get(main_verdict.id)
        is_skipped = verdict is not None and verdict.is_skipped
        is_gone = verdict is None and _program_of(main_verdict.id) not in failed_programs
        if (is_skipped or is_gone) and not main_verdict.is_skipped:
            ids.append(main_verdict.id)
    return ids


def as_lost_test(record: SuiteRecord, test_id: str) -> LostTest:
    is_skipped = test_id in record.verdicts
    return LostTest(
        stage=record.name.stage, suite=record.name.suite, id=test_id, now="skipped" if is_skipped else "gone"
    )


def _failed_programs(record: SuiteRecord) -> set[str]:
    """Return the programs and files that could not be listed. Each is a failed test, which stands for all its own."""
    if record.name.suite == JUNIT_SUITE:
        return set()
    return {verdict.id for verdict in record.verdicts.values() if not verdict.has_passed and not verdict.is_skipped}


def _program_of(test_id: str) -> str:
    return test_id.partition(":")[0]
