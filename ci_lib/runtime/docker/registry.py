"""Looks images up in a registry, pulls them and pushes them.

Every request goes through the engine, which knows the registry's certificates and proxies.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import Any

import docker.auth
import docker.errors
from docker.utils import parse_repository_tag

from ci_lib.errors import CiLibError, NodeFault, ServiceFault, StageFailed, TimedOut
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import ImageUsed
from ci_lib.runtime.docker.engine import Engine
from ci_lib.system.cancellation import Deadline

# The engine tells the kinds of error apart only by their text. These three patterns match its words.
NO_SUCH_IMAGE = re.compile(
    r"manifest unknown|manifest for \S+ not found|repository does not exist|invalid reference|: not found$"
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


@dataclass(frozen=True)
class Login:
    """A login for the registry that holds `image`.

    A login without a user is anonymous, and overrides Docker's own logins. Where a function is given None in
    place of a login, Docker's own apply.
    """

    image: str = ""
    user: str = ""
    password: str = field(default="", repr=False)

    @property
    def server(self) -> str:
        return _server_of(self.image)

    def auth_config_for(self, reference: str) -> dict[str, str] | None:
        """Return the SDK's `auth_config` for a request about this image. None leaves it to Docker's own logins."""
        if not self.user:
            return {}
        if _server_of(reference) != self.server:
            # A password goes to no other registry than its own.
            return None
        return {"username": self.user, "password": self.password, "serveraddress": self.server}


def _server_of(reference: str) -> str:
    """Return the name under which Docker keeps the login for the image's registry."""
    host: str = docker.auth.resolve_repository_name(reference)[0]
    return docker.auth.INDEX_URL if host == docker.auth.INDEX_NAME else host


def _auth_config(login: Login | None, reference: str) -> dict[str, str] | None:
    return login.auth_config_for(reference) if login else None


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
        details = engine.api.inspect_image(reference)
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

    def ask() -> Iterator[Any]:
        yield engine.api.inspect_distribution(reference, auth_config=_auth_config(login, reference))

    try:
        (answer,) = engine.follow(ask, deadline)
    except docker.errors.APIError:
        # For an image that they do not have, some registries say so and others refuse the request.
        return None
    return str(answer["Descriptor"]["digest"])


def pull(engine: Engine, reference: str, login: Login | None, log: StageLog, deadline: Deadline) -> str | None:
    """Pull the image, and return the engine's error message if that fails."""
    log.begin(f"pulling the image {reference}")
    auth_config = _auth_config(login, reference)
    start_pull = partial(engine.api.pull, reference, stream=True, decode=True, auth_config=auth_config)
    try:
        return log_progress(engine, start_pull, log, deadline)
    except TimedOut as error:
        raise ServiceFault(f"cannot pull {reference}: {error}") from error


def push(
    engine: Engine, image: str, reference: str, login: Login | None, log: StageLog, deadline: Deadline
) -> str | None:
    """Push the image under the name `reference`. Return its digest, or None if the registry is down."""
    log.begin(f"pushing the image {reference}")
    add_name(engine, image, reference)
    auth_config = _auth_config(login, reference)
    digests: list[str] = []

    def push_and_record_digests() -> Iterator[Mapping[str, Any]]:
        for event in engine.api.push(reference, stream=True, decode=True, auth_config=auth_config):
            digests.extend(_PUSHED_DIGEST.findall(event.get("status", "")))
            yield event

    try:
        error_message = log_progress(engine, push_and_record_digests, log, deadline)
    except TimedOut as error:
        raise ServiceFault(f"cannot push {reference}: {error}") from error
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


def log_progress(engine: Engine, start: Callable[[], Iterator[Any]], log: StageLog, deadline: Deadline) -> str | None:
    """Start a pull, a push or a build, and log its progress. Return the engine's error message if it fails."""
    try:
        return _log_events(engine.follow(start, deadline), log)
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
