"""The logins that go with a request to a registry: the image's own, or else Docker's."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import docker.auth
import docker.errors

from ci_lib.errors import TimedOut
from ci_lib.logs.stage_log import StageLog
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import Deadline

# This is a login in the form of the engine's API. An empty one is anonymous.
AuthConfig = dict[str, str]

_HELPER_SECONDS = 60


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


def auth_config_for(reference: str, login: Login | None, log: StageLog | None, deadline: Deadline) -> AuthConfig:
    """Return the login for a request about this image. If a credential helper fails, the request goes without."""
    if login and not login.user:
        return {}
    # A password goes to no other registry than its own.
    if login and _server_of(reference) == login.server:
        return {"username": login.user, "password": login.password, "serveraddress": login.server}
    try:
        with deadline.paused(_HELPER_SECONDS) as helper_deadline:
            return call_in_background(partial(_dockers_own_login, reference), helper_deadline.check)
    except (docker.errors.DockerException, TimedOut, OSError, ValueError, KeyError) as error:
        if log:
            log.note(f"warning: going on without Docker's own login for {_server_of(reference)}: {error}")
        return {}


def auth_configs_for_build(
    references: Iterable[str], login: Login | None, log: StageLog, deadline: Deadline
) -> dict[str, AuthConfig]:
    """Return each server's login for a build that pulls these images. Only their servers' helpers are asked."""
    if login and not login.user:
        return {}
    auth_configs: dict[str, AuthConfig] = dict(docker.auth.load_config().auths)
    if login:
        references = [*references, login.image]
    reference_by_server = {_server_of(reference): reference for reference in references if _is_reference(reference)}
    for server, reference in reference_by_server.items():
        auth_configs[server] = auth_config_for(reference, login, log, deadline)
    return {server: auth_config for server, auth_config in auth_configs.items() if auth_config}


def _dockers_own_login(reference: str) -> AuthConfig:
    settings = docker.auth.load_config()
    registry = docker.auth.resolve_repository_name(reference)[0]
    helper = settings.get_credential_store(registry)
    if helper and not shutil.which(f"docker-credential-{helper}"):
        raise docker.errors.DockerException(f"the credential helper docker-credential-{helper} is not installed")
    return dict(settings.resolve_authconfig(registry) or {})


def _is_reference(word: str) -> bool:
    """Return whether a word of a Dockerfile can name an image. One that cannot is for the builder to judge."""
    try:
        docker.auth.resolve_repository_name(word)
    except docker.errors.InvalidRepository:
        return False
    return bool(word)


def _server_of(reference: str) -> str:
    """Return the name under which Docker keeps the login for the image's registry."""
    host: str = docker.auth.resolve_repository_name(reference)[0]
    return docker.auth.INDEX_URL if host == docker.auth.INDEX_NAME else host
