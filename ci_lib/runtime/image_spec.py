"""An image, with all that a runtime needs to find, build or push it."""

from dataclasses import dataclass
from pathlib import Path

from ci_lib.config.containers import Image
from ci_lib.plan.model import Job, Plan


@dataclass(frozen=True)
class ImageSpec:
    definition: Image
    # Its key under `images`, or the reference that the stage names.
    name: str
    pipeline: str
    # The folder that its Dockerfile and its context are relative to.
    source: Path
    # If it is to be built afresh, this names the run, so that one machine rebuilds it only once.
    rebuild_for: str | None
    may_log_in: bool


def image_of(job: Job, plan: Plan, source: Path) -> ImageSpec | None:
    """Return the image that the job runs in, if it names one."""
    if job.image is None:
        return None
    return _spec(job.image, job, plan, source)


def images_pushed_by(job: Job, plan: Plan, source: Path) -> list[ImageSpec]:
    return [_spec(image, job, plan, source) for image in job.images_to_push]


def _spec(image: Image, job: Job, plan: Plan, source: Path) -> ImageSpec:
    is_rebuilt = bool(image.rebuild) and plan.trust.may_rebuild_images
    return ImageSpec(
        definition=image,
        name=str(job.image_name),
        pipeline=plan.pipeline,
        source=source,
        rebuild_for=f"{plan.id} {plan.started.timestamp()}" if is_rebuilt else None,
        may_log_in=plan.trust.may_log_in,
    )
