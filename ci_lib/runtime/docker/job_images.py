"""A job's image: what the cache knows it by, and how it gets to a machine or a registry.

The Docker SDK is slow to import, so each function imports the modules that use it only when it needs them.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from ci_lib.config import fields
from ci_lib.config.services import FromVariable, address_of, registry_login
from ci_lib.errors import BadAddress, Fault, ServiceFault, StageFailed
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import ImageUsed
from ci_lib.runtime.docker.image_build import ImageBuild
from ci_lib.runtime.image_spec import ImageSpec
from ci_lib.system.cancellation import Deadline

if TYPE_CHECKING:
    from ci_lib.runtime.docker.engine import Engine
    from ci_lib.runtime.docker.images import ImageProvider
    from ci_lib.runtime.docker.logins import Login

# After one of these the image is only unknown. The stage that needs it meets the error again, and reports it.
_LOOKUP_ERRORS = (Fault, StageFailed, BadAddress, OSError)


def expected_id(image: ImageSpec, deadline: Deadline) -> str | None:
    """Return what a cache key knows the image by, without building or pulling it. None means unknown."""
    if image.rebuild_for:
        return None
    with suppress(*_LOOKUP_ERRORS):
        if image.definition.dockerfile:
            return _build_of(image, deadline).tag
        reference = str(image.definition.ref)
        pinned_digest = reference.partition("@")[2]
        return pinned_digest or _look_up_digest(image, reference, deadline)
    return None


def used_id(image: ImageSpec, used: ImageUsed, deadline: Deadline) -> str:
    """Return what a cache key knows the image by, once a stage has run in it."""
    if image.definition.dockerfile:
        return _build_of(image, deadline).tag
    pinned_digest = used.reference.partition("@")[2]
    return pinned_digest or _digest_of(used)


def built_id(image: ImageSpec, deadline: Deadline) -> str | None:
    """Return the id of the image that the engine has for the image's Dockerfile, if it has one."""
    if not image.definition.dockerfile:
        return None
    from ci_lib.runtime.docker import registry
    from ci_lib.runtime.docker.engine import connect

    with suppress(*_LOOKUP_ERRORS), connect(deadline) as engine:
        built_image = registry.find_in_engine(engine, _build_of(image, deadline).tag)
        return built_image.id if built_image else None
    return None


def find_pushed(images: Sequence[ImageSpec], deadline: Deadline) -> dict[str, str] | None:
    """Return each content tag with its reference by digest, if every image is in its registry already."""
    if any(image.rebuild_for for image in images):
        return None
    from ci_lib.runtime.docker import registry
    from ci_lib.runtime.docker.engine import connect

    references = {}
    with suppress(*_LOOKUP_ERRORS), connect(deadline) as engine:
        for image in images:
            build = _build_of(image, deadline)
            repository = _repository(image)
            digest = registry.look_up(engine, f"{repository}:{build.version}", _login(image, repository), deadline)
            if not digest:
                return None
            references[build.tag] = f"{repository}@{digest}"
        return references
    return None


def push(engine: "Engine", images: Sequence[ImageSpec], log: StageLog, deadline: Deadline) -> dict[str, str]:
    """Return each content tag with its reference by digest. An image whose registry is down is left out."""
    references = {}
    for image in images:
        try:
            repository = _repository(image)
        except BadAddress as error:
            raise ServiceFault(f"cannot push the image {image.name}: {error}") from error
        build = _build_of(image, deadline)
        reference = _provider(engine, image, repository, log, deadline).publish(build, repository)
        if reference:
            references[build.tag] = reference
    return references


def provide(
    engine: "Engine", image: ImageSpec, pushed_images: Mapping[str, str], log: StageLog, deadline: Deadline
) -> ImageUsed:
    """Get the image into the engine, by pulling or by building it."""
    if not image.definition.dockerfile:
        reference = str(image.definition.ref)
        return _provider(engine, image, reference, log, deadline).by_reference(reference)

    repository = None
    if image.definition.registry:
        try:
            repository = _repository(image)
        except BadAddress as error:
            log.note(f"going on without the image's registry: {error}")
    build = _build_of(image, deadline)
    return _provider(engine, image, repository, log, deadline).by_build(build, repository, pushed_images)


def _build_of(image: ImageSpec, deadline: Deadline) -> ImageBuild:
    return ImageBuild(image.definition, f"{image.pipeline}-{image.name}", image.source, deadline)


def _repository(image: ImageSpec) -> str:
    """Return the repository that the image is pushed to. Raises BadAddress if its variable names none."""
    registry = image.definition.registry
    assert registry
    repository = address_of(registry)
    if isinstance(registry, FromVariable):
        try:
            TypeAdapter(fields.Repository).validate_python(repository)
        except ValidationError:
            problem = f"the variable {registry.env} must be a repository without a tag, like host/project/ci"
            raise BadAddress(problem) from None
    return repository


def _login(image: ImageSpec, repository: str | None) -> "Login | None":
    """Return the login for the repository's registry. None stands for Docker's own logins."""
    from ci_lib.runtime.docker.logins import Login

    if not image.may_log_in:
        return Login()
    password_variable, user_variable = registry_login(image.name)
    user = os.environ.get(user_variable, "")
    if not repository or not user:
        return None
    return Login(repository, user, os.environ.get(password_variable, ""))


def _provider(
    engine: "Engine", image: ImageSpec, repository: str | None, log: StageLog, deadline: Deadline
) -> "ImageProvider":
    from ci_lib.runtime.docker.images import ImageProvider

    return ImageProvider(engine, _login(image, repository), image.rebuild_for, log, deadline)


def _look_up_digest(image: ImageSpec, reference: str, deadline: Deadline) -> str | None:
    """Ask the engine for the image, and its registry if the engine does not have it."""
    from ci_lib.runtime.docker import registry
    from ci_lib.runtime.docker.engine import connect

    with connect(deadline) as engine:
        local_image = registry.find_in_engine(engine, reference)
        if local_image:
            return _digest_of(local_image)
        return registry.look_up(engine, reference, _login(image, reference), deadline)


def _digest_of(image: ImageUsed) -> str:
    return image.digest.partition("@")[2] if image.digest else image.id
