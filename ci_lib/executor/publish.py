"""The two ends of a stage that publishes: the check before its steps, and the publication after them."""

from ci_lib.errors import StageFailed
from ci_lib.executor.context import StageRun
from ci_lib.publishing.provenance import Evidence
from ci_lib.publishing.refusals import refusal_of_plan, refusal_of_results
from ci_lib.publishing.release import publish_packages
from ci_lib.results.run import StageResult, Status


def require_right_to_publish(stage: StageRun) -> None:
    if not stage.settings.may_publish:
        raise StageFailed("this command publishes nothing", hint="Use `ci-lib run` or `ci-lib publish` for that.")
    refusal = refusal_of_plan(stage.plan, stage.job) or refusal_of_results(stage.plan, stage.job, stage.finished_stages)
    if refusal:
        raise StageFailed(f"nothing is published, since {refusal}")


def publish(stage: StageRun) -> StageResult:
    """Publish from ci-lib's own process, so that no session ever holds the signing key."""
    stage.log.begin("publishing")
    evidence = Evidence(stage.plan, stage.job, stage.finished_stages)
    publication = publish_packages(evidence, stage.settings.folder, stage.log.begin, stage.deadline)
    for line in publication.lines():
        stage.log.note(line)
    return stage.record.complete(StageResult(status=Status.PASSED, reason=publication.summary, published=publication))
