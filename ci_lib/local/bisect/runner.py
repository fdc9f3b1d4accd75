"""Runs rounds for the search: from the journal as far as that goes, and then in real stages."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from ci_lib.bisection.model import Result, Round, Untestable, order_in_round
from ci_lib.executor.context import StageContext
from ci_lib.executor.scripts import run_scripts
from ci_lib.executor.stage import run_stage
from ci_lib.local.bisect.commits import CommitFault, Commits
from ci_lib.local.bisect.journal import Journal
from ci_lib.local.bisect.model import BisectListener, ChosenBenchmark, ChosenTest
from ci_lib.local.bisect.probes import CaseFailed, Probe, open_probe
from ci_lib.logs.listener import Listener
from ci_lib.results.run import GpuInfo

# A fault says nothing about a commit, so the commit is tried again, up to this many times without a round between.
_TRIES = 3


class StageRunner:
    """The search's `Runner`. `ends` are the good and the bad end, which nothing can stand in for."""

    def __init__(
        self,
        commits: Commits,
        subject: ChosenTest | ChosenBenchmark,
        ends: tuple[str, str],
        journal: Journal,
        listener: BisectListener,
    ) -> None:
        self._commits = commits
        self._subject = subject
        self._ends = ends
        self._journal = journal
        self._listener = listener

    def is_stored(self, commit: str) -> bool:
        # The answer must not change when the bisect is resumed, although the cache has its builds by then.
        if commit not in self._journal.is_stored:
            is_stored = False
            with suppress(Untestable):
                is_stored = self._commits.is_stored(commit)
            self._journal.add_is_stored(commit, is_stored)
        return self._journal.is_stored[commit]

    def run_rounds(
        self, commits: Sequence[str], cases: Collection[str] | None, wants_more: Callable[[Round], bool]
    ) -> None:
        while round_ := self._journal.take_round(commits, cases):
            if not wants_more(round_):
                return
        for commit in commits:
            if commit in self._journal.untestable:
                raise Untestable(commit, self._journal.untestable[commit])
        try:
            self._run_despite_faults(commits, cases, wants_more)
        except Untestable as error:
            self._journal.add_untestable(error.commit, error.reason)
            raise

    def _run_despite_faults(
        self, commits: Sequence[str], cases: Collection[str] | None, wants_more: Callable[[Round], bool]
    ) -> None:
        rounds = 0
        faults = 0

        def record(round_: Round) -> bool:
            nonlocal rounds, faults
            rounds += 1
            faults = 0
            self._journal.add_round(round_, cases)
            self._listener.ran(rounds)
            return wants_more(round_)

        while True:
            try:
                self._visit(commits, cases, record)
            except CommitFault as fault:
                faults += 1
                if faults < _TRIES:
                    self._listener.warning(f"a fault is no evidence, so this is tried again: {fault}")
                    continue
                if fault.commit in self._ends:
                    raise
                # If the good end faults too, the machine is to blame, and that ends the bisect.
                self._visit(self._ends[:1], cases, lambda _round: False)
                raise Untestable(fault.commit, f"it ended in a fault {_TRIES} times in a row: {fault}") from fault
            return

    def _visit(
        self, commits: Sequence[str], cases: Collection[str] | None, wants_more: Callable[[Round], bool]
    ) -> None:
        # No GPU is held while anything compiles.
        for commit in commits:
            self._commits.inputs_of(commit)
        _Visit(self._commits, self._subject, self._journal, commits, cases, wants_more).run()


class _Visit:
    """Sets up the stages of some commits at once and on the same GPUs, and runs rounds in them.

    Each further commit's stage runs inside the body of the one before, and borrows the GPUs that that one has leased.
    """

    def __init__(
        self,
        commits: Commits,
        subject: ChosenTest | ChosenBenchmark,
        journal: Journal,
        visited: Sequence[str],
        cases: Collection[str] | None,
        wants_more: Callable[[Round], bool],
    ) -> None:
        self._commits = commits
        self._subject = subject
        self._journal = journal
        self._visited = visited
        self._cases = cases
        self._wants_more = wants_more
        self._probes: dict[str, Probe] = {}
        # The commit that is being set up or run, to which a failure belongs whichever stage it ends.
        self._current = visited[0]
        # Raised through a stage, one of these would be taken for that stage's own failure, or for a bug.
        self._held_error: Untestable | CommitFault | None = None
        self._is_complete = False

    def run(self) -> None:
        self._run_stage(self._visited[0], lent_gpus=())
        if self._held_error:
            raise self._held_error

    def _run_stage(self, commit: str, lent_gpus: Sequence[GpuInfo]) -> None:
        self._current = commit
        planned = self._commits.plan_of(commit)
        inputs = self._commits.inputs_of(commit)
        with self._commits.open_run(planned, planned.job, Listener()) as (job, run_context):
            result = run_stage(job, planned.plan, run_context, inputs, self._body, lent_gpus)
        # Trouble in closing a stage does not spoil the rounds that it has run.
        if not self._is_complete and not self._held_error:
            self._commits.require_pass(self._current, job, result, f"{job.cell_id} cannot run")

    def _body(self, context: StageContext) -> None:
        run_scripts(context)
        try:
            with open_probe(context, self._subject) as probe:
                self._probes[self._current] = probe
                for program in probe.programs():
                    self._journal.add_program(program)
                if len(self._probes) < len(self._visited):
                    self._run_stage(self._visited[len(self._probes)], context.gpus)
                else:
                    self._run_rounds()
        except (Untestable, CommitFault) as error:
            self._held_error = error
        finally:
            # The stage's time limit is for its setting up, and for each run. Closing it is not to exceed that.
            context.deadline.restart()

    def _run_rounds(self) -> None:
        for number in itertools.count():
            if not self._wants_more(self._run_round(number)):
                break
        self._is_complete = True

    def _run_round(self, number: int) -> Round:
        # The later commit is asked first. If neither has the case, it is the bad end's lack of it that matters.
        parts = {commit: dict.fromkeys(self._probes[commit].parts(self._cases)) for commit in reversed(self._visited)}
        samples: Mapping[str, dict[Result, float]] = {commit: {} for commit in self._visited}
        failures: dict[str, CaseFailed] = {}
        for part in dict.fromkeys(itertools.chain.from_iterable(parts.values())):
            for commit in order_in_round(self._visited, number):
                if part not in parts[commit]:
                    continue
                self._current = commit
                try:
                    samples[commit].update(self._probes[commit].run(part))
                except CaseFailed as failure:
                    failures.setdefault(commit, failure)
        for commit, first_failure in failures.items():
            if not samples[commit]:
                self._current = commit
                raise first_failure
        return samples
