"""Makes the record of a build of the main branch from the results of its tests."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ci_lib.impact.vouching import LatestVerdict
from ci_lib.results.impact import MainRecord, MissedTest, RecordedDeb, UnitVerdict
from ci_lib.results.run import RunResult, StageResult, Status, cell_id_of, now
from ci_lib.results.tests import Cause, TestResult, TestStatus, read_results, results_path


def record_of(run: RunResult, folder: Path) -> MainRecord:
    """Return the record of a run whose files of results are in `folder`."""
    verdicts: dict[str, UnitVerdict] = {}
    for stage_ids in _shards_by_cell(run).values():
        verdicts |= _verdicts_of_cell({stage_id: run.stages[stage_id] for stage_id in stage_ids}, folder)
    debs = [
        RecordedDeb(stage=stage_id, path=deb.path, sha256=deb.sha256, size=deb.size)
        for stage_id, stage in run.stages.items()
        for package_debs in stage.packages.values()
        for deb in package_debs
    ]
    return MainRecord(
        pipeline=run.pipeline,
        run=run.id,
        url=run.url,
        commit=run.commit,
        started=run.started or now(),
        status=str(run.status),
        debs=tuple(debs),
        verdicts=verdicts,
    )


def failed_tests(run: RunResult, folder: Path) -> Iterator[tuple[str, TestResult]]:
    """Yield each failed test that has a fingerprint, with the id of its stage."""
    for stage_id, stage in run.stages.items():
        if stage.tests and stage.tests.failed:
            for result in _results_of(stage_id, stage, folder):
                if result.status is TestStatus.FAILED and result.fingerprint:
                    yield stage_id, result


def missed_tests(failures: Sequence[tuple[str, TestResult]], verdicts: Mapping[str, LatestVerdict]) -> list[MissedTest]:
    """Return the failed tests that a pull request with the same changes would not have run."""
    missed = []
    for stage_id, result in failures:
        latest = verdicts.get(result.fingerprint or "")
        if latest and latest.is_pass:
            missed.append(MissedTest(stage=stage_id, suite=result.suite, id=result.id, vouched_by=latest.build))
    return missed


def _shards_by_cell(run: RunResult) -> dict[str, list[str]]:
    shards: dict[str, list[str]] = {}
    for stage_id, stage in run.stages.items():
        shards.setdefault(cell_id_of(stage_id, stage), []).append(stage_id)
    return shards


def _verdicts_of_cell(shards: Mapping[str, StageResult], folder: Path) -> dict[str, UnitVerdict]:
    passed_ids: dict[str, list[str]] = {}
    other_statuses: dict[str, str] = {}
    for stage_id, stage in shards.items():
        for result in _results_of(stage_id, stage, folder):
            if result.fingerprint is None:
                continue
            if result.status is TestStatus.PASSED:
                passed_ids.setdefault(result.fingerprint, []).append(result.id)
            elif result.cause == Cause.NOT_CHOSEN:
                passed_ids.setdefault(result.fingerprint, [])
            elif result.status is not TestStatus.NOT_RUN:
                other_statuses[result.fingerprint] = str(result.status)

    verdicts = {}
    # The cases of one program share a fingerprint, so its pass needs every shard's word.
    if all(_can_vouch(stage_id, stage, folder) for stage_id, stage in shards.items()):
        for fingerprint, test_ids in passed_ids.items():
            verdicts[fingerprint] = UnitVerdict(status=str(TestStatus.PASSED), test_ids=tuple(test_ids))
    return verdicts | {fingerprint: UnitVerdict(status=status) for fingerprint, status in other_statuses.items()}


def _can_vouch(stage_id: str, stage: StageResult, folder: Path) -> bool:
    """Return whether a shard ran all its tests, and failed, if at all, only for some of them."""
    tests = stage.tests
    if tests is None or tests.not_run:
        return False
    if tests.results and not (folder / results_path(stage_id)).exists():
        return False
    return stage.status is Status.PASSED or (stage.status is Status.FAILED and tests.failed > 0)


def _results_of(stage_id: str, stage: StageResult, folder: Path) -> Iterator[TestResult]:
    path = folder / results_path(stage_id)
    if stage.tests and stage.tests.results and path.exists():
        yield from read_results(path)
