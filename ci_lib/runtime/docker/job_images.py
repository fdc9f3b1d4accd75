"""A job's image: what the cache knows it by, and how it gets to a machine or a registry.

The Docker SDK is slow to load, so each function imports what it needs of `containers`.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from ci_lib.config import fields
from ci_lib.config.model import Image
from ci_lib.config.services import FromVariable, address_of, registry_login
from ci_lib.errors import Fault, ServiceFault, StageFailed
from ci_lib.executor.scratch import RunContext
from ci_lib.logs.stage_log import StageLog
from ci_lib.plan.model import Job, Plan
from ci_lib.results.run import ImageUsed
from ci_lib.runtime.docker.recipe import ImageBuild
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace import disk

if TYPE_CHECKING:
    from ci_lib.runtime.docker.engine import Engine
    from ci_lib.runtime.docker.images import ImageProvider
    from ci_lib.runtime.docker.registry import Login

_ASKING_SECONDS = 30
_UNRESOLVED = (Fault, StageFailed, LookupError, OSError)


def expected_image_id(job: Job, plan: Plan, source: Path, deadline: Deadline) -> str | None:
    """What the cache key knows the job's image by, found without building or pulling. None is a miss."""
    if not job.image or _is_rebuilt(job.image, plan):
        return None
    with suppress(*_UNRESOLVED):
        if job.image.dockerfile:
            return _recipe(job.image, job, plan, source, deadline).tag
        reference = str(job.image.ref)
        return reference.partition("@")[2] or _resolve(reference, job, plan, Deadline(deadline.stop, _ASKING_SECONDS))
    return None


def used_image_id(job: Job, plan: Plan, source: Path, used: ImageUsed, deadline: Deadline) -> str:
    """The same, for the image that a stage ran in."""
    if job.image and job.image.dockerfile:
        return _recipe(job.image, job, plan, source, deadline).tag
    return used.reference.partition("@")[2] or _digest_of(used)


def already_pushed(job: Job, plan: Plan, source: Path, deadline: Deadline) -> dict[str, str] | None:
    """Each content tag's reference by digest, if the job that pushes has nothing to do."""
    if not job.images_to_push or any(_is_rebuilt(image, plan) for image in job.images_to_push):
        return None
    from ci_lib.runtime.docker import registry
    from ci_lib.runtime.docker.engine import connect

    found = {}
    with suppress(*_UNRESOLVED), connect(Deadline(deadline.stop, _ASKING_SECONDS)) as engine:
        for image in job.images_to_push:
            recipe, repository = _recipe(image, job, plan, source, deadline), _repository(image)
            login, asking = _login(repository, job, plan), Deadline(deadline.stop, _ASKING_SECONDS)
            if not (digest := registry.look_up(engine, f"{repository}:{recipe.version}", login, asking)):
                return None
            found[recipe.tag] = f"{repository}@{digest}"
        return found
    return None


def push_images(job: Job, plan: Plan, run_context: RunContext, log: StageLog, deadline: Deadline) -> dict[str, str]:
    """Each content tag's reference by digest. A form that met a registry that is down is left out."""
    if run_context.options.runtime != "docker" or plan.facts.fork:
        why = "a fork's build" if plan.facts.fork else "the host runtime"
        log.note(f"{why} neither builds nor pushes the image {job.image_name} here")
        return {}
    from ci_lib.runtime.docker.engine import connect

    pushed = {}
    with connect(deadline) as engine:
        disk.require_space([run_context.options.folder, engine.data_folder()])
        for image in job.images_to_push:
            try:
                repository = _repository(image)
            except LookupError as error:
                raise ServiceFault(f"cannot push the image {job.image_name}: {error}") from error
            recipe = _recipe(image, job, plan, run_context.snapshot, deadline)
            if reference := _supplier(engine, image, repository, job, plan, log, deadline).publish(recipe, repository):
                pushed[recipe.tag] = reference
    return pushed


def prepare(
    engine: "Engine", job: Job, plan: Plan, source: Path, pushed: Mapping[str, str], log: StageLog, deadline: Deadline
) -> ImageUsed:
    """Get the job's image into the engine."""
    image = job.image
    assert image
    if not image.dockerfile:
        return _supplier(engine, image, str(image.ref), job, plan, log, deadline).by_reference(str(image.ref))
    repository = None
    try:
        repository = _repository(image) if image.registry else None
    except LookupError as error:
        log.note(f"going on without the image's registry: {error}")
    recipe = _recipe(image, job, plan, source, deadline)
    return _supplier(engine, image, repository, job, plan, log, deadline).by_recipe(recipe, repository, pushed)


def _recipe(image: Image, job: Job, plan: Plan, source: Path, deadline: Deadline) -> ImageBuild:
    return ImageBuild(image, f"{plan.pipeline}-{job.image_name}", source, deadline)


def _is_rebuilt(image: Image, plan: Plan) -> bool:
    return bool(image.rebuild) and not plan.facts.fork


def _repository(image: Image) -> str:
    """Raises LookupError, with a message, if its variable names none."""
    assert image.registry
    repository = address_of(image.registry)
    if isinstance(image.registry, FromVariable):
        try:
            TypeAdapter(fields.Repository).validate_python(repository)
        except ValidationError:
            problem = f"the variable {image.registry.env} must be a repository without a tag, like host/project/ci"
            raise LookupError(problem) from None
    return repository


def _login(name: str | None, job: Job, plan: Plan) -> "Login | None":
    """For the registry of the image `name`. None stands for Docker's own logins."""
    from ci_lib.runtime.docker.registry import Login

    if plan.facts.fork:
        return Login()
    password, user = (os.environ.get(variable, "") for variable in registry_login(str(job.image_name)))
    return Login(name, user, password) if name and user else None


def _supplier(
    engine: "Engine", image: Image, name: str | None, job: Job, plan: Plan, log: StageLog, deadline: Deadline
) -> "ImageProvider":
    from ci_lib.runtime.docker.images import ImageProvider

    run = f"{plan.id} {plan.started.timestamp()}" if _is_rebuilt(image, plan) else None
    return ImageProvider(engine, _login(name, job, plan), run, log, deadline)


def _resolve(reference: str, job: Job, plan: Plan, deadline: Deadline) -> str | None:
    from ci_lib.runtime.docker import registry
    from ci_lib.runtime.docker.engine import connect

    with connect(deadline) as engine:
        if found := registry.find(engine, reference):
            return _digest_of(found)
        return registry.look_up(engine, reference, _login(reference, job, plan), deadline)


def _digest_of(image: ImageUsed) -> str:
    return image.digest.partition("@")[2] if image.digest else image.id
