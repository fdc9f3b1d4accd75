"""A bisect from its request to its answer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ci_lib.bisection import FEWEST_ROUNDS
from ci_lib.bisection.graph import CommitGraph
from ci_lib.bisection.model import Evidence, NothingToRun, Untestable, Verdict
from ci_lib.bisection.search import Search
from ci_lib.bisection.symptoms import Failure, Slowdown
from ci_lib.config.model import Pipeline
from ci_lib.errors import Fault, Interrupted, UsageError
from ci_lib.executor.diagnosis import machine_errors
from ci_lib.executor.scratch import open_scratch_folder
from ci_lib.lifecycle.project import cone_with_configuration
from ci_lib.local.bisect.commits import Commits, Workplace
from ci_lib.local.bisect.folder import open_bisect_folder
from ci_lib.local.bisect.from_run import question_of_run
from ci_lib.local.bisect.from_stage import question_of_stage, with_single_cell
from ci_lib.local.bisect.journal import Journal
from ci_lib.local.bisect.model import Bisection, BisectListener, BisectRequest, ChosenTest, Question, TriedCommit
from ci_lib.local.bisect.runner import StageRunner
from ci_lib.local.bisect.sources import Sources
from ci_lib.local.previous_run import open_previous_run
from ci_lib.runtime import choose_runtime
from ci_lib.system.cancellation import Deadline, StopSignal, stop_on_signals
from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import Repository
from ci_lib.system.wording import one_line, short_commit
from ci_lib.workspace.revisions import temporary_clone

# If a good end that ci-lib chose fails too, it is moved back by each of these numbers of commits in turn.
_STEPS_BACK = (4, 16, 64)
_HINT_TO_RESUME = "The same command goes on from here."
_HINT_ON_TEST_IDS = "--test takes one whole id, and no glob. See the ids with: ci-lib tests list STAGE"
_LONGEST_PROBLEM = 1000


def bisect_stage(pipeline: Pipeline, request: BisectRequest, listener: BisectListener) -> Bisection:
    """Bisect a stage of the checkout's pipeline. Each commit's own version of its files is used."""
    checkout = pipeline.origin.checkout
    cone = cone_with_configuration(pipeline)
    with stop_on_signals() as stop, machine_errors(), _open_sources(checkout, cone, stop) as sources:
        return _answer(question_of_stage(request, pipeline, sources), request, sources, stop, listener)


def bisect_run(
    checkout: Path, config_files: Sequence[str], request: BisectRequest, listener: BisectListener
) -> Bisection:
    """Bisect what went wrong in a finished run. `config_files` are the files that the user gave with -f."""
    assert request.run is not None
    previous_run = open_previous_run(request.run)
    run = previous_run.run
    cone = Cone.of(run.sparse) if run.sparse else WHOLE
    cone = cone.with_files(layer.path for layer in run.configuration if layer.path)
    with stop_on_signals() as stop, machine_errors(), _open_sources(checkout, cone, stop) as sources:
        question = question_of_run(request, previous_run, config_files, sources, listener.warning)
        return _answer(question, request, sources, stop, listener)


@contextmanager
def _open_sources(checkout: Path, cone: Cone, stop: StopSignal) -> Iterator[Sources]:
    repository = Repository(checkout, Deadline(stop))
    if not repository.exists:
        raise UsageError(f"{checkout} is not a git repository", hint="Run this in a clone of the project.")
    # If this process is killed, the next run removes its scratch folder, and with it the clone.
    with open_scratch_folder(checkout, stop) as scratch, temporary_clone(repository, cone, scratch) as clone:
        yield Sources(clone, repository, cone)


def _answer(
    question: Question, request: BisectRequest, sources: Sources, stop: StopSignal, listener: BisectListener
) -> Bisection:
    if request.most_rounds < FEWEST_ROUNDS:
        raise UsageError(f"max_rounds is {request.most_rounds}, but no proof takes fewer than {FEWEST_ROUNDS}")
    runtime = choose_runtime(request.runtime)
    sources.require_order(question.good, question.bad)
    pipeline = sources.pipeline_at(question.bad, question.layers)
    question = with_single_cell(question, pipeline, runtime, sources)
    home = sources.checkout.root / pipeline.root
    if not home.is_dir():
        home = sources.checkout.root

    with open_bisect_folder(home, question, type(runtime).__name__) as folder:
        workplace = Workplace(sources, home, folder, runtime, stop, listener)
        try:
            bisection = _Bisect(question, request.most_rounds, workplace).run()
        except NothingToRun as error:
            folder.finish()
            problem = f"{question.subject} cannot run at the bad end, {short_commit(error.commit)}: {error.reason}"
            hint = _HINT_ON_TEST_IDS if isinstance(question.subject, ChosenTest) else ""
            raise UsageError(one_line(problem, _LONGEST_PROBLEM), hint=hint) from error
        except Interrupted as error:
            raise Interrupted(error.problem, hint=_HINT_TO_RESUME) from error
        except Fault as error:
            raise Fault(str(error).removesuffix("."), hint=_HINT_TO_RESUME) from error
        folder.write_answer(bisection)
        folder.finish()
    return bisection


class _Bisect:
    def __init__(self, question: Question, most_rounds: int, workplace: Workplace) -> None:
        self._question = question
        self._most_rounds = most_rounds
        self._workplace = workplace
        self._journal = Journal(workplace.folder.journal)
        try:
            self._commits = Commits(question, workplace, self._journal)
        except Untestable as error:
            raise UsageError(f"the bad end, {short_commit(error.commit)}, cannot run: {error.reason}") from error

    def run(self) -> Bisection:
        question = self._question
        verdict, bisection = self._search(question)
        for steps in _STEPS_BACK if question.is_good_guessed else ():
            good = self._commit_before(question.good, steps)
            if not verdict.is_good_end_bad or good is None:
                break
            self._workplace.listener.warning(f"{verdict.reason}. So the search starts further back")
            question = replace(question, good=good)
            verdict, bisection = self._search(question)
        return bisection

    def _commit_before(self, commit: str, steps: int) -> str | None:
        """Return the first parent that lies so many steps back, or else the oldest one."""
        clone = self._workplace.sources.clone
        line = clone.run("rev-list", "--first-parent", f"--max-count={steps + 1}", commit, "--").split()
        return line[-1] if len(line) > 1 else None

    def _search(self, question: Question) -> tuple[Verdict, Bisection]:
        listener = self._workplace.listener
        project = self._commits.plan_of(question.bad).plan.project
        graph = self._workplace.sources.graph(question.good, question.bad, project)
        if graph is None:
            verdict = Verdict(None, (), f"no commit between the ends concerns {project.root}")
            return verdict, self._describe(question, verdict, evidence=[])

        listener.searching(question, len(graph.commits), self._journal.is_resumed)
        runner = StageRunner(self._commits, question.subject, (graph.good, graph.bad), self._journal, listener)
        symptom_class = Failure if isinstance(question.subject, ChosenTest) else Slowdown
        symptom = symptom_class(runner, graph.good, graph.bad, self._most_rounds)
        search = Search(graph, symptom, listener)
        verdict = search.run()
        bisection = self._describe(question, verdict, search.evidence())
        if isinstance(symptom, Slowdown) and symptom.result:
            slowdown = _slowdown_of(verdict.culprit, graph, symptom)
            bisection = replace(bisection, followed=symptom.result.title, slowdown=slowdown)
        return verdict, bisection

    def _describe(self, question: Question, verdict: Verdict, evidence: Sequence[Evidence]) -> Bisection:
        subjects = self._workplace.sources.subjects_of([*verdict.candidates, *(item.commit for item in evidence)])
        origins = self._journal.origins
        return Bisection(
            culprit=verdict.culprit,
            candidates=verdict.candidates,
            reason=verdict.reason,
            stage=question.cell_id,
            followed=question.subject.id if isinstance(question.subject, ChosenTest) else question.subject.name,
            good=question.good,
            bad=question.bad,
            slowdown=None,
            tried=tuple(TriedCommit(item, subjects[item.commit], origins.get(item.commit, "")) for item in evidence),
            subjects={commit: subjects[commit] for commit in verdict.candidates},
            folder=self._workplace.folder.path,
        )


def _slowdown_of(culprit: str | None, graph: CommitGraph, symptom: Slowdown) -> float | None:
    if culprit is None or not graph.parents[culprit]:
        return None
    return symptom.slowdown_between(graph.parents[culprit][0], culprit)
