"""Looks images up in a registry, pulls them and pushes them.

Every request goes through the engine, which knows the registry's certificates and proxies.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from http import HTTPStatus
from typing import Any

import docker.errors
from docker.utils import parse_repository_tag

from ci_lib.errors import CiLibError, NodeFault, ServiceFault, StageFailed, TimedOut
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import ImageUsed
from ci_lib.runtime.docker.engine import Engine
from ci_lib.runtime.docker.logins import Login, auth_config_for
from ci_lib.system.cancellation import Deadline

# The engine tells the kinds of error apart only by their text. These three patterns match its words.
NO_SUCH_IMAGE = re.compile(
    r"(manifest|name) unknown|manifest for \S+ not found|repository does not exist|invalid reference|: not found$"
)
_LOGIN_REFUSED = re.compile(
    r"unauthorized|denied|no basic auth credentials|authentication required|forbidden", re.IGNORECASE
)
# This one matches apt's words too, since a build or an installation may fail for a mirror that is down.
OUTAGE = re.compile(
    r"dial tcp|no such host|connection (refused|reset)|i/o timeout|TLS handshake|Client\.Timeout|toomanyrequests"
    r"|HTTP status: 5|Temporary failure (resolving|in name resolution)|Could not (resolve|connect)|Failed to fetch"
    r"|context deadline exceeded|/v2/\S*: EOF|50[234] (Bad Gateway|Service Unavailable|Gateway Time-?out)"
    r"|429 Too Many Requests|pull rate limit|unexpected status from \w+ request to \S+ 5\d\d",
    re.IGNORECASE,
)
_DOCKER_HUB_PREFIX = re.compile(r"^((index\.)?docker\.io/)?(library/(?=[^/]+$))?")
_PUSHED_DIGEST = re.compile(r"digest: (sha256:[0-9a-f]{64})")

_LOOKUP_SECONDS = 30
# Podman says nothing while it unpacks a layer, which can have tens of gigabytes.
_LONGEST_SILENCE_SECONDS = 30 * 60


def error_class_for(error_message: str, *, default: type[CiLibError]) -> type[CiLibError]:
    """Return the class of error that blames the right party for a failed pull or build."""
    if "no space left on device" in error_message.lower():
        return NodeFault
    if OUTAGE.search(error_message):
        return ServiceFault
    return default


def add_name(engine: Engine, image: str, name: str) -> None:
    """Give an image in the engine one more name, as `docker tag` does."""
    repository, tag = parse_repository_tag(name)
    engine.api.tag(image, repository, tag)


def find_in_engine(engine: Engine, reference: str) -> ImageUsed | None:
    """Return the image if the engine has it. No registry is asked."""
    try:
        details = engine.api.inspect_image(reference)  # type: ignore[no-untyped-call]
    except docker.errors.ImageNotFound:
        return None
    except docker.errors.APIError as error:
        if error.status_code == HTTPStatus.BAD_REQUEST or NO_SUCH_IMAGE.search(str(error.explanation)):
            raise StageFailed(f"{reference} is not an image reference: {error.explanation}") from error
        raise
    digest = _choose_digest(details.get("RepoDigests") or [], reference)
    return ImageUsed(reference=reference, id=details["Id"], digest=digest)


def _choose_digest(digests: list[str], reference: str) -> str | None:
    """Return one of an image's references by digest, from the repository of `reference` if there is such a one."""
    repository = _repository_of(reference)
    from_same_repository = [digest for digest in digests if _repository_of(digest) == repository]
    return min(from_same_repository or digests, default=None)


def _repository_of(reference: str) -> str:
    """Return the reference without its tag and digest, and without the parts that Docker Hub's images may omit."""
    name_and_tag = reference.partition("@")[0]
    name: str = parse_repository_tag(name_and_tag)[0]
    return _DOCKER_HUB_PREFIX.sub("", name)


def was_pulled(image: ImageUsed) -> bool:
    """Return whether a registry knows the image by its name, so that the name is not just this machine's."""
    return image.digest is not None and _repository_of(image.digest) == _repository_of(image.reference)


def look_up(engine: Engine, reference: str, login: Login | None, deadline: Deadline) -> str | None:
    """Return the image's digest in its registry, or None if the registry does not tell it."""
    auth_config = auth_config_for(reference, login, None, deadline)

    def ask() -> Iterator[Any]:
        yield engine.api.inspect_distribution(reference, auth_config=auth_config)  # type: ignore[no-untyped-call]

    try:
        with deadline.paused(_LOOKUP_SECONDS) as lookup_deadline:
            (answer,) = engine.follow(ask, lookup_deadline)
    except TimedOut:
        engine.require_alive()
        return None
    except docker.errors.APIError:
        # For an image that they do not have, some registries say so and others refuse the request.
        return None
    return str(answer["Descriptor"]["digest"])


def pull(engine: Engine, reference: str, login: Login | None, log: StageLog, deadline: Deadline) -> str | None:
    """Pull the image, and return the engine's error message if that fails."""
    log.begin(f"pulling the image {reference}")
    auth_config = auth_config_for(reference, login, log, deadline)
    start_pull = partial(engine.api.pull, reference, stream=True, decode=True, auth_config=auth_config)
    return _transfer(engine, start_pull, f"pull {reference}", log, deadline)


def push(
    engine: Engine, image: str, reference: str, login: Login | None, log: StageLog, deadline: Deadline
) -> str | None:
    """Push the image under the name `reference`. Return its digest, or None if the registry is down."""
    log.begin(f"pushing the image {reference}")
    add_name(engine, image, reference)
    auth_config = auth_config_for(reference, login, log, deadline)
    digests: list[str] = []

    def push_and_record_digests() -> Iterator[Mapping[str, Any]]:
        for event in engine.api.push(reference, stream=True, decode=True, auth_config=auth_config):
            digests.extend(_PUSHED_DIGEST.findall(event.get("status", "")))
            yield event

    error_message = _transfer(engine, push_and_record_digests, f"push {reference}", log, deadline)
    if error_message and OUTAGE.search(error_message):
        log.note(f"warning: the registry is down, so each machine builds the image for itself: {error_message}")
        return None
    if error_message:
        raise _push_fault(reference, login, error_message)
    if not digests:
        raise ServiceFault(f"cannot push {reference}: the engine named no digest")
    return digests[-1]


def _push_fault(reference: str, login: Login | None, error_message: str) -> ServiceFault:
    if not _LOGIN_REFUSED.search(error_message):
        return ServiceFault(f"cannot push {reference}: {error_message}")
    whose_login = f"the login of {login.user}" if login else "Docker's own login"
    return ServiceFault(
        f"the registry refuses {whose_login} for {reference}: {error_message}", hint="Check the image's 'credentials'."
    )


def _transfer(
    engine: Engine, start: Callable[[], Iterator[Any]], action: str, log: StageLog, deadline: Deadline
) -> str | None:
    """Pull or push, as `log_progress` does. If that takes too long, the registry or the engine is to blame."""
    try:
        return log_progress(engine, start, log, deadline, longest_silence=_LONGEST_SILENCE_SECONDS)
    except TimedOut as error:
        engine.require_alive()
        raise ServiceFault(f"cannot {action}: {error}") from error


def log_progress(
    engine: Engine,
    start: Callable[[], Iterator[Any]],
    log: StageLog,
    deadline: Deadline,
    *,
    longest_silence: float | None = None,
) -> str | None:
    """Start a pull, a push or a build, and log its progress. Return the engine's error message if it fails."""
    try:
        return _log_events(engine.follow(start, deadline, longest_silence=longest_silence), log)
    except docker.errors.APIError as error:
        return str(error.explanation)


def _log_events(events: Iterable[Mapping[str, Any]], log: StageLog) -> str | None:
    for event in events:
        if "error" in event:
            return str(event["error"])
        if "stream" in event:
            log.write(event["stream"].encode())
        elif "status" in event and not _is_progress_bar(event):
            layer = event.get("id", "")
            line = f"{layer} {event['status']}\n"
            log.write(line.lstrip().encode())
    return None


def _is_progress_bar(event: Mapping[str, Any]) -> bool:
    """Return whether the event only counts a layer's bytes. There are too many such events for a log."""
    detail = event.get("progressDetail") or {}
    return bool(event.get("progress") or detail.get("current"))
