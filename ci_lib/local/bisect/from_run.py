"""Turns a finished run into a question: what failed or regressed in it, with which parameters, and since when."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ci_lib.config.model import Pipeline
from ci_lib.errors import UsageError
from ci_lib.local.bisect.from_stage import find_commit, requested_subject
from ci_lib.local.bisect.last_good import good_commits_on_main
from ci_lib.local.bisect.model import BisectRequest, ChosenBenchmark, ChosenTest, Question
from ci_lib.local.bisect.sources import Sources
from ci_lib.local.chosen_tests import recorded_results
from ci_lib.local.previous_run import PreviousRun
from ci_lib.local.replay import build_context_of, fetch_if_missing, is_commit_id, load_configuration
from ci_lib.perf.verdicts import worst_first
from ci_lib.plan.model import BuildContext
from ci_lib.results.benchmarks import MetricKey
from ci_lib.results.run import Revision, RunResult, cell_id_of
from ci_lib.results.tests import JUNIT_SUITE, TestStatus
from ci_lib.system.id_globs import matching_ids
from ci_lib.system.wording import one_line


@dataclass(frozen=True)
class _Lead:
    """Something that is wrong in a run."""

    cell_id: str
    subject: ChosenTest | ChosenBenchmark
    # An earlier commit of the main branch that is known to have it too.
    bad_on_main: str | None = None
    result: MetricKey | None = None


def question_of_run(
    request: BisectRequest,
    previous_run: PreviousRun,
    config_files: Sequence[str],
    sources: Sources,
    warn: Callable[[str], None],
) -> Question:
    """`config_files` are the files that the user gave with -f."""
    run = previous_run.run
    lead = _choose_lead(request, previous_run, warn)
    if not run.commit or not is_commit_id(run.commit):
        raise UsageError("that run recorded no commit", hint="Name its stage, with --good and --bad.")
    if run.edited:
        warn("that run had uncommitted edits, which no commit has")
    fetch_if_missing(sources.clone, run.commit, run.pull_request)
    sources.check_out(run.commit)
    pipeline = load_configuration(sources.clone, sources.checkout.root, run, config_files, warn)

    facts = build_context_of(run).model_copy(update={"revision": Revision()})
    if lead.bad_on_main and run.pull_request is not None and not run.fork:
        # Built as a pull request is, the main branch's commits might not match their stored debs.
        facts = BuildContext(trigger="push", branch=pipeline.main_branch)
    bad = run.commit
    if request.bad is not None:
        bad = find_commit(sources.checkout, request.bad)
    elif lead.bad_on_main and is_commit_id(lead.bad_on_main):
        fetch_if_missing(sources.clone, lead.bad_on_main, None)
        bad = lead.bad_on_main
    question = Question(
        cell_id=lead.cell_id,
        subject=lead.subject,
        good="",
        bad=bad,
        parameters={**previous_run.usable_parameters(pipeline, warn), **request.parameters},
        facts=facts,
        layers=pipeline.origin.layers,
    )
    if request.good is not None:
        return replace(question, good=find_commit(sources.checkout, request.good))
    for good in _good_commits(question, lead, run, pipeline, sources, warn):
        if good and is_commit_id(good) and sources.is_before(good, bad):
            return replace(question, good=good, is_good_guessed=True)
    raise UsageError(f"no earlier commit is on record at which {lead.subject} was good", hint="Give one with --good.")


def _good_commits(
    question: Question, lead: _Lead, run: RunResult, pipeline: Pipeline, sources: Sources, warn: Callable[[str], None]
) -> Iterator[str | None]:
    """Yield the commits that may serve as the good end, the most promising first."""
    is_change = not run.tag and not question.facts.is_branch(pipeline.main_branch)
    if is_change and not lead.bad_on_main:
        for base in run.base, run.since:
            if base and is_commit_id(base):
                fetch_if_missing(sources.clone, base, None)
                yield sources.clone.try_run("merge-base", base, question.bad)
    if isinstance(lead.subject, ChosenTest):
        for history in run.failure_histories:
            if (history.stage, history.id) == (lead.cell_id, lead.subject.id) and history.last_passed:
                yield history.last_passed.commit
    yield from good_commits_on_main(question, lead.result, run.split, pipeline, sources, warn)
    # On the main branch, Jenkins counts changes from the last build that passed.
    yield run.since


def _choose_lead(request: BisectRequest, previous_run: PreviousRun, warn: Callable[[str], None]) -> _Lead:
    wanted = requested_subject(request)
    run = previous_run.run
    # What made the run red comes first.
    leads = [
        *_tests_with(previous_run, (TestStatus.FAILED, TestStatus.INHERITED)),
        *_regressions(run),
        *_tests_with(previous_run, (TestStatus.QUARANTINED, TestStatus.FLAKY)),
    ]
    leads = [lead for lead in leads if _is_wanted(lead, wanted)]
    if not leads and wanted:
        raise UsageError(f"nothing is wrong with {wanted} in {previous_run.name}", hint="Name its stage instead.")
    if not leads:
        raise UsageError(
            f"no test of a suite failed and no benchmark regressed in {previous_run.name}",
            hint="To look into a step that failed, use: ci-lib replay",
        )
    if len(leads) > 1:
        subject = one_line(str(leads[0].subject))
        warn(
            f"of {len(leads):,} things that are wrong, this follows {subject}. For another, give --test or --benchmark"
        )
    return leads[0]


def _is_wanted(lead: _Lead, wanted: ChosenTest | ChosenBenchmark | None) -> bool:
    if isinstance(wanted, ChosenTest):
        return isinstance(lead.subject, ChosenTest) and lead.subject.id == wanted.id
    if isinstance(wanted, ChosenBenchmark):
        if lead.result is None or lead.result.benchmark != wanted.name:
            return False
        return wanted.case is None or bool(matching_ids([wanted.case], [lead.result.case]))
    return True


def _tests_with(previous_run: PreviousRun, statuses: Sequence[TestStatus]) -> list[_Lead]:
    leads: dict[TestStatus, list[_Lead]] = {status: [] for status in statuses}
    for stage_id, stage in previous_run.run.stages.items():
        counts = stage.tests
        if not counts or not any((counts.failed, counts.inherited, counts.quarantined, counts.flaky)):
            continue
        for result in recorded_results(previous_run, stage_id):
            if result.status in leads and result.suite != JUNIT_SUITE:
                test = ChosenTest(result.id, result.suite)
                leads[result.status].append(_Lead(cell_id_of(stage_id, stage), test, bad_on_main=result.base))
    return [lead for status in statuses for lead in leads[status]]


def _regressions(run: RunResult) -> list[_Lead]:
    """Return the run's own regressions, and then those of the main branch that were open at the time."""
    leads = {}
    for stage_id, stage in run.stages.items():
        for measurement in worst_first(stage.benchmarks):
            if measurement.status == "regressed":
                leads[stage_id, measurement.key] = _lead_of(stage_id, measurement, bad_on_main=None)
    for finding in run.findings:
        if finding.kind == "regression":
            leads.setdefault((finding.stage, finding.key), _lead_of(finding.stage, finding, finding.commit))
    return list(leads.values())


def _lead_of(stage_id: str, result: MetricKey, bad_on_main: str | None) -> _Lead:
    return _Lead(stage_id, ChosenBenchmark(result.benchmark, result.case, result.title), bad_on_main, result)
