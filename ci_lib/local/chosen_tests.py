"""Works out which tests `--test`, `--failed` and `--repeat` ask for."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from ci_lib.errors import UsageError
from ci_lib.local.previous_run import PreviousRun
from ci_lib.plan.chosen_tests import with_chosen_tests
from ci_lib.plan.model import Plan, TestChoice
from ci_lib.results.run import cell_id_of
from ci_lib.results.tests import JUNIT_SUITE, Cause, TestResult, read_results, results_path
from ci_lib.system.cancellation import Deadline

# For each suite, the ids of some of its tests.
IdsBySuite = dict[str, tuple[str, ...]]

_STAGE_ID = r"[A-Za-z0-9][A-Za-z0-9_.-]*"
_LARGEST_RESULTS_FILE = 1 << 30


@dataclass(frozen=True)
class TestRequest:
    """The flags that choose tests."""

    __test__ = False

    globs: Collection[str] = ()
    # The run whose failed tests are to run again.
    failed_in: PreviousRun | None = None
    repeat: int = 1

    def __bool__(self) -> bool:
        return bool(self.globs) or self.failed_in is not None or self.repeat != 1


def narrow_to_tests(plan: Plan, request: TestRequest) -> Plan:
    """Return a plan that runs the requested tests of the stages that were asked for, or else of all stages."""
    if request.repeat < 1:
        raise UsageError(f"repeat is {request.repeat}, but each test must run at least once")
    cell_ids = _cells_with_tests(plan)
    choice = TestChoice(globs=tuple(request.globs), repeat=request.repeat)
    if request.failed_in is None:
        return with_chosen_tests(plan, dict.fromkeys(cell_ids, choice))

    failed_ids = failed_tests(request.failed_in)
    choices = {
        cell_id: choice.model_copy(update={"ids": failed_ids[cell_id]}) for cell_id in cell_ids if cell_id in failed_ids
    }
    if not choices:
        raise UsageError(
            f"no test of {', '.join(cell_ids)} failed in {request.failed_in.name}", hint="Leave out --failed."
        )
    return with_chosen_tests(plan, choices)


def narrow_replay(plan: Plan, previous_run: PreviousRun, request: TestRequest) -> Plan:
    """Return the plan of a replay with the requested tests. Without any, a shard runs those that it had in the run."""
    (stage_id,) = plan.selected
    job = plan.jobs[stage_id]
    is_narrowing = bool(request.globs) or request.failed_in is not None
    # This machine's history would share the tests out in another way.
    own_ids = tests_of_shard(previous_run, stage_id) if job.shard and not is_narrowing else None
    if own_ids:
        return with_chosen_tests(plan, {job.cell_id: TestChoice(ids=own_ids, repeat=request.repeat)})
    return narrow_to_tests(plan, request) if request else plan


def _cells_with_tests(plan: Plan) -> list[str]:
    cell_ids = []
    for job in plan.jobs.values():
        is_asked_for = not plan.selected or any(map(job.is_called, plan.selected))
        if job.stage.tests and is_asked_for:
            cell_ids.append(job.cell_id)
    if not cell_ids:
        raise UsageError(
            "--test, --failed and --repeat choose among a stage's `tests`, but no stage that would run has any",
            hint="See what would run with: ci-lib plan",
        )
    return list(dict.fromkeys(cell_ids))


def failed_tests(previous_run: PreviousRun) -> dict[str, IdsBySuite]:
    """Return the tests that failed in a run, inherited or not, by the id of their cell without its shard."""
    ids: dict[str, dict[str, list[str]]] = {}
    for stage_id, stage in previous_run.run.stages.items():
        if not stage.tests or not (stage.tests.failed or stage.tests.inherited):
            continue
        for result in recorded_results(previous_run, stage_id):
            if result.status.is_failure and result.suite != JUNIT_SUITE:
                ids.setdefault(cell_id_of(stage_id, stage), {}).setdefault(result.suite, []).append(result.id)
    return {cell_id: _frozen(ids_by_suite) for cell_id, ids_by_suite in ids.items()}


def tests_of_shard(previous_run: PreviousRun, stage_id: str) -> IdsBySuite:
    """Return the tests that were one shard's share in a run."""
    ids: dict[str, list[str]] = {}
    for result in recorded_results(previous_run, stage_id):
        if result.cause != Cause.NOT_CHOSEN:
            ids.setdefault(result.suite, []).append(result.id)
    return _frozen(ids)


def _frozen(ids: dict[str, list[str]]) -> IdsBySuite:
    return {suite: tuple(test_ids) for suite, test_ids in ids.items()}


def recorded_results(previous_run: PreviousRun, stage_id: str) -> Iterator[TestResult]:
    """Yield the results of a stage's tests in a run, if it recorded any."""
    tests = previous_run.run.stages[stage_id].tests
    if not tests or not tests.results or not re.fullmatch(_STAGE_ID, stage_id):
        return
    # The path is made here, since the one that the run names could lead anywhere.
    name = results_path(stage_id)
    if isinstance(previous_run.location, Path):
        path = previous_run.location / name
        if not os.path.isfile(path):
            raise UsageError(f"{previous_run.name} no longer holds {name}")
        yield from read_results(path)
        return
    with tempfile.TemporaryDirectory(prefix="ci-lib-") as folder:
        path = Path(folder, f"{stage_id}.jsonl")
        with path.open("wb") as file:
            previous_run.location.copy_artifact(name, file, Deadline(), limit=_LARGEST_RESULTS_FILE)
        yield from read_results(path)
