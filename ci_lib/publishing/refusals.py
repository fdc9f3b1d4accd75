"""Whether a run's packages may be published. A stage and `ci-lib publish` go by the same rules."""

from collections.abc import Iterator, Mapping

from ci_lib.plan.model import Job, Plan
from ci_lib.plan.shards import shard_problems
from ci_lib.results.run import StageResult, Status
from ci_lib.results.skips import SkipCause

_ALL_TESTS_HINT = "A run with --all-tests, of the main branch or of a tag has them all"
# The pipeline's author has said that these stages do not apply to the run.
_INTENDED_SKIPS = (SkipCause.CONDITION, SkipCause.SKIPPED_NEED, SkipCause.NOT_PUBLISHING)


def refusal_of_plan(plan: Plan, job: Job) -> str | None:
    """Return why the job may not publish, as far as that is known before any stage runs."""
    facts = plan.facts
    if facts.pull_request is not None or facts.fork:
        return "the run is of a pull request"
    if facts.revision.commit is None:
        return "the run's sources are in no commit"
    if facts.revision.edited:
        return "the run's checkout has uncommitted edits, so no commit says what was built"
    if plan.packages_from:
        return f"the run takes its packages from {plan.packages_from}. To publish that run's, use: ci-lib publish"
    if any(other.test_choice for other in plan.jobs.values()):
        return "the run has only chosen tests, by --test, --failed or --repeat"
    if plan.chosen_benchmarks:
        return "the run has only chosen benchmarks, by --benchmark"
    if not job.published_packages:
        return "the conditions of all the packages under its 'fetch' are false"
    for earlier in plan.upstream_of(job):
        if earlier.selects_tests:
            return f"{earlier.id} builds only the tests that the change reaches. {_ALL_TESTS_HINT}"
    return None


def refusal_of_results(plan: Plan, job: Job, results: Mapping[str, StageResult]) -> str | None:
    """Return why the job may not publish after the stages before it have ended like this."""
    return next(_problems(plan, job, results), None)


def _problems(plan: Plan, job: Job, results: Mapping[str, StageResult]) -> Iterator[str]:
    upstream = plan.upstream_of(job)
    needed_ids = {need for group in job.needs for need in group}
    # Only under `after` can a stage that is allowed to fail come before a release.
    optional_ids = {need for later in [*upstream, job] for need in later.needs_allowed_to_fail} - needed_ids
    for earlier in upstream:
        result = results.get(earlier.id)
        if result and result.status.succeeded:
            yield from _gaps_in(earlier, result)
        elif _is_skipped_on_purpose(earlier, result):
            continue
        elif result is None or result.status is Status.SKIPPED:
            yield f"{earlier.id} has not run"
        elif earlier.id not in optional_ids:
            yield f"{earlier.id} did not pass"

    for group in job.needs:
        if not any(need in results and results[need].status.succeeded for need in group):
            yield f"{group[0]} has not run"

    required_ids = [earlier.id for earlier in upstream if earlier.id not in optional_ids]
    for _, problem in shard_problems(plan.jobs, results, among=required_ids):
        yield problem


def _is_skipped_on_purpose(job: Job, result: StageResult | None) -> bool:
    if result and result.status is not Status.SKIPPED:
        return False
    # An image is pushed only for the sake of other agents.
    if job.action == "skipped" or job.images_to_push:
        return True
    return result is not None and result.skip_cause in _INTENDED_SKIPS


def _gaps_in(job: Job, result: StageResult) -> Iterator[str]:
    """Yield what a stage that passed has left untested."""
    if result.selection and result.selection.is_partial:
        yield f"{job.id} built only the tests that its change reached. {_ALL_TESTS_HINT}"
    if result.tests and result.tests.unchanged:
        yield f"{job.id} ran only the tests that its change reached. {_ALL_TESTS_HINT}"
    if result.tests and result.tests.inherited:
        yield f"{job.id} has tests that fail, if also on the main branch"
    if job.stage.tests and result.tests is None:
        yield f"{job.id} did not run its tests"
    for name in job.stage.benchmarks:
        if name not in result.benchmarks:
            yield f"{job.id} did not run its benchmark {name}"
