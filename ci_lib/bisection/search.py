"""Finds the first bad commit, when a run may mislead and a build is dear.

An attempt has three steps:

1. It checks that the bad end is worse than the good end.
2. It narrows the suspects by Bayesian bisection. It is sure of the commits that it has before it takes a stored one,
   and has used up the stored ones before it builds any. So noise costs more runs, but not more builds.
3. It proves the answer: the culprit and its parent run in turn, and only those new runs count.

Step 2 trusts a model, which a machine that changes meanwhile can break. Step 3 does not, and if it fails, the next
attempt starts with nothing but the builds.
"""

from dataclasses import replace

from ci_lib.bisection.graph import CommitGraph
from ci_lib.bisection.model import Evidence, NothingToRun, Untestable, Verdict
from ci_lib.bisection.posterior import Posterior
from ci_lib.bisection.symptoms import Symptom

_ATTEMPTS = 3
# The search moves on from a commit once the chance that it has misjudged it is below one of these. A wrong turn
# costs little if the next commit is stored.
_DOUBT_BEFORE_BUILDING = 0.002
_DOUBT_BEFORE_FETCHING = 0.05
_RUNS_PER_RUN_OF_ENDS = 2
# Once this many commits are untestable, one that lies between two of them is no longer worth a build.
_MOST_UNTESTABLE_BUILDS = 8


class Progress:
    """Follows a search. By default its methods do nothing."""

    def checking_ends(self, attempt: int) -> None:
        """The two ends are about to run. The first attempt has the number 1."""

    def repeating_ends(self) -> None:
        """The two ends are about to run again, since a commit between them is hard to judge."""

    def trying(self, commit: str, suspects: int) -> None:
        """A commit is about to run, while this many are suspected."""

    def confirming(self, earlier: str, later: str) -> None:
        """The first bad commit is about to run in turn with a good one before it."""

    def learned(self, evidence: Evidence) -> None:
        """A commit's runs have ended for now."""


class Search:
    """One search. Given the same answers from its runner, it asks the same questions, which lets it be resumed."""

    def __init__(self, graph: CommitGraph, symptom: Symptom, progress: Progress | None = None) -> None:
        self._graph = graph
        self._symptom = symptom
        self._progress = progress or Progress()
        self._posterior = Posterior(graph)
        # The commits that have run, and whose packages are therefore at hand. A dictionary keeps their order.
        self._tried = dict.fromkeys([graph.good, graph.bad])
        # Why each of these commits can give no evidence.
        self._untestable: dict[str, str] = {}

    def run(self) -> Verdict:
        """Raises NothingToRun if the bad end lacks what is searched for."""
        try:
            return self._make_attempts()
        except Untestable as error:
            if isinstance(error, NothingToRun) and error.commit == self._graph.bad:
                raise
            self._give_up_on(error)
            end = "good" if error.commit == self._graph.good else "bad"
            return Verdict(None, tuple(self._graph.commits), f"the {end} end cannot be tested: {error.reason}")

    def evidence(self) -> list[Evidence]:
        """Return what is known of each commit that was tried, oldest first."""
        commits = sorted(self._tried, key=lambda commit: self._graph.positions.get(commit, -1))
        return [self._evidence_of(commit) for commit in commits]

    def _make_attempts(self) -> Verdict:
        for attempt in range(1, _ATTEMPTS + 1):
            self._posterior = Posterior(self._graph)
            self._progress.checking_ends(attempt)
            problem = self._symptom.check_ends(self._posterior)
            self._report(self._graph.good, self._graph.bad)
            if problem and attempt == 1:
                has_good_end_failed = bool(self._symptom.evidence_of(self._graph.good).failures)
                return Verdict(None, (), problem, is_good_end_bad=has_good_end_failed)
            if problem:
                reason = f"the ends differed at first, so the machine may have changed, but now {problem}"
                return Verdict(None, tuple(self._graph.commits), reason)
            verdict = self._narrow_and_confirm()
            if verdict:
                return verdict
        reason = "no commit proved worse than its parent. The change may be gradual, or too small for this much noise"
        return Verdict(None, tuple(self._graph.commits), reason)

    def _narrow_and_confirm(self) -> Verdict | None:
        """Return None if the runs point at commits that then prove no worse than those before them."""
        while True:
            try:
                self._narrow()
                return self._confirm(self._posterior.suspects())
            except Untestable as error:
                # An end may have run before and fail now. Nothing can stand in for it.
                if error.commit in (self._graph.good, self._graph.bad):
                    raise
                self._give_up_on(error)

    def _narrow(self) -> None:
        while True:
            stored_commit = self._best_stored_commit()
            enough = _DOUBT_BEFORE_FETCHING if stored_commit else _DOUBT_BEFORE_BUILDING
            commit = self._most_doubtful_tried_commit(enough) or stored_commit or self._best_commit_to_build()
            # If all its runs have left a commit in doubt, another build would be no clearer.
            if commit is None or self._posterior.runs_of(commit) >= self._symptom.most_rounds:
                return
            if self._posterior.runs_of(commit) < self._run_limit:
                self._observe(commit, enough)
            else:
                self._observe_ends()

    @property
    def _run_limit(self) -> int:
        """A commit is judged by how often the ends show the symptom, so it may not run far more often than they."""
        return min(self._symptom.most_rounds, _RUNS_PER_RUN_OF_ENDS * self._posterior.runs_of(self._graph.bad))

    def _observe(self, commit: str, enough: float) -> None:
        """Run a commit until the doubt about it is no more than `enough`."""

        def wants_more(shows_symptom: bool) -> bool:
            self._posterior.add(commit, shows_symptom)
            return self._posterior.doubt_about(commit) > enough and self._posterior.runs_of(commit) < self._run_limit

        self._progress.trying(commit, len(self._posterior.suspects()))
        self._tried[commit] = None
        self._symptom.observe(commit, wants_more)
        self._report(commit)

    def _observe_ends(self) -> None:
        self._progress.repeating_ends()
        self._symptom.observe_ends(self._posterior, rounds=self._posterior.runs_of(self._graph.bad))
        self._report(self._graph.good, self._graph.bad)

    def _most_doubtful_tried_commit(self, enough: float) -> str | None:
        doubts = {commit: self._posterior.doubt_about(commit) for commit in self._tried.keys() - self._untestable}
        commits = [commit for commit in self._tried if doubts.get(commit, 0) > enough]
        return max(commits, key=doubts.__getitem__, default=None)

    def _untried_suspects(self) -> list[str]:
        """Return the commits that would tell some suspects from the others."""
        suspects = self._graph.mask_of(self._posterior.suspects())
        return [
            commit
            for commit in self._graph.commits
            if suspects & self._graph.ancestors_of(commit) not in (0, suspects)
            and commit not in self._tried
            and commit not in self._untestable
        ]

    def _best_stored_commit(self) -> str | None:
        best_first = sorted(self._untried_suspects(), key=self._posterior.doubt_about, reverse=True)
        return next(filter(self._symptom.runner.is_stored, best_first), None)

    def _best_commit_to_build(self) -> str | None:
        values = {
            commit: self._posterior.doubt_about(commit) * self._chance_of_building(commit)
            for commit in self._untried_suspects()
        }
        return max((commit for commit in values if values[commit] > 0), key=values.__getitem__, default=None)

    def _chance_of_building(self, commit: str) -> float:
        """Guess whether a commit builds. Broken ones come in stretches, so each one found pushes the search further."""
        positions = self._graph.positions
        offsets = {positions[other] - positions[commit]: other for other in self._tried if other in positions}
        distances = [abs(offset) for offset, other in offsets.items() if other in self._untestable]
        if not distances:
            return 1
        tried_before = offsets.get(max((offset for offset in offsets if offset < 0), default=0))
        tried_after = offsets.get(min((offset for offset in offsets if offset > 0), default=0))
        if tried_before in self._untestable and tried_after in self._untestable:
            return 0 if len(distances) >= _MOST_UNTESTABLE_BUILDS else 0.01
        return min(distances) / (min(distances) + len(distances))

    def _confirm(self, suspects: list[str]) -> Verdict | None:
        """Prove that the first commit which has all the suspects is worse than each commit that they build on."""
        later = self._first_testable_commit_with(suspects)
        for earlier in self._testable_parents_of(suspects):
            self._progress.confirming(earlier, later)
            self._tried |= dict.fromkeys([earlier, later])
            is_confirmed = self._symptom.confirms(earlier, later)
            self._report(earlier, later)
            if not is_confirmed:
                self._set_aside_old_branches_if_at(earlier)
                return None
        if len(suspects) == 1:
            return Verdict(suspects[0], tuple(suspects), "it proved worse than its parent when they ran in turn")
        if self._untestable.keys().isdisjoint(suspects):
            return Verdict(None, tuple(suspects), "the runs were too noisy to tell these commits apart")
        return Verdict(None, tuple(suspects), "the commits that would tell them apart cannot be tested")

    def _first_testable_commit_with(self, suspects: list[str]) -> str:
        mask = self._graph.mask_of(suspects)
        commits = [commit for commit in self._graph.commits if commit in self._tried and commit not in self._untestable]
        return next(commit for commit in commits if self._graph.ancestors_of(commit) & mask == mask)

    def _testable_parents_of(self, suspects: list[str]) -> list[str]:
        """Return the nearest commits before the suspects. The good end stands in for an older one that cannot run."""
        parents: dict[str, None] = {}
        seen = set(suspects)
        pending = list(suspects)
        while pending:
            for parent in self._graph.parents.get(pending.pop(), ()):
                if parent in seen:
                    continue
                seen.add(parent)
                if parent not in self._untestable:
                    parents[parent] = None
                elif parent in self._graph.positions:
                    pending.append(parent)
        return list(parents) or [self._graph.good]

    def _set_aside_old_branches_if_at(self, commit: str) -> None:
        """Leave out the branches that start before the good end, if the symptom was there at the start of one."""
        if commit == self._graph.good or commit in self._graph.positions:
            return
        for old_commit in self._graph.branched_before_good():
            self._untestable[old_commit] = "its branch starts before the good end, at a commit that is bad itself"

    def _give_up_on(self, error: Untestable) -> None:
        self._tried[error.commit] = None
        self._untestable[error.commit] = error.reason
        self._report(error.commit)

    def _evidence_of(self, commit: str) -> Evidence:
        evidence = self._symptom.evidence_of(commit)
        return replace(evidence, problem=self._untestable.get(commit, evidence.problem))

    def _report(self, *commits: str) -> None:
        for commit in commits:
            self._progress.learned(self._evidence_of(commit))
