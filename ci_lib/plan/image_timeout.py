"""The time limit of the stage that builds and pushes an image."""

from collections.abc import Iterable

from ci_lib.config.fields import seconds_in
from ci_lib.config.model import Pipeline
from ci_lib.plan.model import Job


def image_timeout(image_name: str, pipeline: Pipeline, jobs: Iterable[Job]) -> str | None:
    """Return the image's own timeout, or else the default, or else the longest of the jobs that use the image."""
    own_timeout = pipeline.images[image_name].timeout
    if own_timeout:
        return own_timeout
    default_timeout = pipeline.defaults.timeout
    # An image's cell has no values to fill a placeholder with.
    if default_timeout and "${" not in default_timeout:
        return default_timeout
    timeouts = [job.stage.timeout for job in jobs if job.image_name == image_name]
    if None in timeouts:
        return None
    return max(filter(None, timeouts), key=seconds_in, default=None)
