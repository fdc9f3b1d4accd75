"""Asks, pulls from and pushes to a registry. All goes through the engine, which knows its certificates and proxies."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import docker.auth
import docker.errors
from docker.utils import parse_repository_tag

from ci_lib.errors import CiLibError, NodeFault, ServiceFault, StageFailed, TimedOut
from ci_lib.logs.stage_log import StageLog
from ci_lib.results.run import ImageUsed
from ci_lib.runtime.docker.engine import Engine
from ci_lib.system.cancellation import Deadline

NO_SUCH_IMAGE = re.compile(
    r"manifest unknown|manifest for \S+ not found|repository does not exist|invalid reference|: not found$"
)
_REFUSED = re.compile(r"unauthorized|denied|no basic auth credentials|authentication required|forbidden", re.IGNORECASE)
OUTAGE = re.compile(
    r"dial tcp|no such host|connection (refused|reset)|i/o timeout|TLS handshake|Client\.Timeout|toomanyrequests"
    r"|HTTP status: 5|Temporary failure (resolving|in name resolution)|Could not (resolve|connect)|Failed to fetch"
    r"|context deadline exceeded|/v2/\S*: EOF|50[234] (Bad Gateway|Service Unavailable|Gateway Time-?out)"
    r"|429 Too Many Requests|pull rate limit|unexpected status from \w+ request to \S+ 5\d\d",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Login:
    """For the registry of the image `name`. Without a user it is anonymous, whatever Docker's own logins are."""

    name: str = ""
    user: str = ""
    password: str = field(default="", repr=False)

    @property
    def server(self) -> str:
        host: str = docker.auth.resolve_repository_name(self.name)[0]
        return docker.auth.INDEX_URL if host == docker.auth.INDEX_NAME else host

    def sent_for(self, reference: str) -> dict[str, str] | None:
        """None leaves it to Docker's own logins: a password goes to no other registry than its own."""
        if not self.user:
            return {}
        if Login(reference).server != self.server:
            return None
        return {"username": self.user, "password": self.password, "serveraddress": self.server}


def _sent(login: Login | None, reference: str) -> dict[str, str] | None:
    return login.sent_for(reference) if login else None


def add_name(engine: Engine, image: str, name: str) -> None:
    repository, tag = parse_repository_tag(name)
    engine.api.tag(image, repository, tag)


def blame(said: str, default: type[CiLibError]) -> type[CiLibError]:
    if "no space left on device" in said.lower():
        return NodeFault
    return ServiceFault if OUTAGE.search(said) else default


def repository_of(reference: str) -> str:
    """As the engine writes it."""
    name: str = parse_repository_tag(reference.partition("@")[0])[0]
    return re.sub(r"^((index\.)?docker\.io/)?(library/(?=[^/]+$))?", "", name)


def find(engine: Engine, reference: str) -> ImageUsed | None:
    """The image, if the engine has it."""
    try:
        found = engine.api.inspect_image(reference)
    except docker.errors.ImageNotFound:
        return None
    except docker.errors.APIError as error:
        if error.status_code == 400 or NO_SUCH_IMAGE.search(str(error.explanation)):
            raise StageFailed(f"{reference} is not an image reference: {error.explanation}") from error
        raise
    digests = sorted(found.get("RepoDigests") or (), key=lambda d: (repository_of(d) != repository_of(reference), d))
    return ImageUsed(reference=reference, id=found["Id"], digest=next(iter(digests), None))


def was_pulled(image: ImageUsed) -> bool:
    """Whether its name is known to a registry, and is not just this machine's."""
    return image.digest is not None and repository_of(image.digest) == repository_of(image.reference)


def look_up(engine: Engine, reference: str, login: Login | None, deadline: Deadline) -> str | None:
    """The digest that the registry has, if it will say. Some refuse where others say that they have none."""

    def ask() -> Iterator[Any]:
        yield engine.api.inspect_distribution(reference, auth_config=_sent(login, reference))

    try:
        (answer,) = engine.follow(ask, deadline)
    except docker.errors.APIError:
        return None
    return str(answer["Descriptor"]["digest"])


def pull(engine: Engine, reference: str, login: Login | None, log: StageLog, deadline: Deadline) -> str | None:
    """Returns the complaint, if there is one."""
    log.begin(f"pulling the image {reference}")
    sent = _sent(login, reference)
    try:
        return relay(
            engine, lambda: engine.api.pull(reference, stream=True, decode=True, auth_config=sent), log, deadline
        )
    except TimedOut as error:
        raise ServiceFault(f"cannot pull {reference}: {error}") from error


def push(
    engine: Engine, image: str, reference: str, login: Login | None, log: StageLog, deadline: Deadline
) -> str | None:
    """Push the image under the name `reference`, and return its digest. None if the registry is down."""
    log.begin(f"pushing the image {reference}")
    add_name(engine, image, reference)
    sent, digests = _sent(login, reference), []

    def events() -> Iterator[Mapping[str, Any]]:
        for event in engine.api.push(reference, stream=True, decode=True, auth_config=sent):
            digests.extend(re.findall(r"digest: (sha256:[0-9a-f]{64})", event.get("status", "")))
            yield event

    try:
        said = relay(engine, events, log, deadline)
    except TimedOut as error:
        raise ServiceFault(f"cannot push {reference}: {error}") from error
    if said and OUTAGE.search(said):
        log.note(f"warning: the registry is down, so each machine builds the image for itself: {said}")
        return None
    if said and _REFUSED.search(said):
        who = f"the login of {login.user}" if login else "Docker's own login"
        raise ServiceFault(f"the registry refuses {who} for {reference}: {said}. Check the image's 'credentials'")
    if said or not digests:
        raise ServiceFault(f"cannot push {reference}: {said or 'the engine named no digest'}")
    return str(digests[-1])


def relay(engine: Engine, start: Callable[[], Iterator[Any]], log: StageLog, deadline: Deadline) -> str | None:
    """Log the engine's progress, and return its complaint."""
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
        elif "status" in event and not event.get("progress") and not (event.get("progressDetail") or {}).get("current"):
            log.write(f"{event.get('id', '')} {event['status']}\n".lstrip().encode())
    return None
