"""Which engine the user has chosen, by the rules of the docker command.

The SDK follows contexts only from version 7.2 on, and takes the default socket in silence if one is missing.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ci_lib.errors import SetupFault

_DEFAULT_HOST = "unix:///var/run/docker.sock"
_DEFAULT_CONTEXT = "default"
_ENGINES_BY_SOCKET_NAME = {"docker.sock": "dockerd", "podman.sock": "podman"}
_TLS_VARIABLES = ("DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY")


@dataclass(frozen=True)
class Endpoint:
    """An engine's address. `context` names the Docker context that chose it, if one did."""

    host: str
    context: str | None = None
    tls_variables: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.host} (context {self.context})" if self.context else self.host

    def is_other_file_than_socket(self) -> bool:
        """Return whether something else lies at the address, like the folder that mounting a missing socket makes."""
        path = Path(self.host.removeprefix("unix://"))
        return os.path.exists(path) and not path.is_socket()

    def is_socket_of_installed_engine(self) -> bool:
        """Return whether an engine that is installed here would listen at this address if it ran."""
        socket_path = Path(self.host.removeprefix("unix://"))
        program = _ENGINES_BY_SOCKET_NAME.get(socket_path.name)
        if not program or not socket_path.parent.is_dir():
            return False
        # Debian keeps dockerd off an ordinary user's PATH.
        return bool(shutil.which(program) or shutil.which(program, path="/usr/sbin"))

    def environment(self) -> dict[str, str]:
        """Return this process's variables, changed so that they lead the SDK and the docker command here."""
        others = {name: value for name, value in os.environ.items() if name not in _TLS_VARIABLES}
        return {**others, **self.tls_variables, "DOCKER_HOST": self.host, "DOCKER_CONTEXT": _DEFAULT_CONTEXT}


def config_folder() -> Path:
    """Return the folder of the docker command's settings."""
    return Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"))


def chosen_endpoint() -> Endpoint:
    """Return the engine of DOCKER_HOST, or else of DOCKER_CONTEXT, or else of `docker context use`."""
    host = os.environ.get("DOCKER_HOST")
    if not host:
        context = os.environ.get("DOCKER_CONTEXT") or _current_context()
        if context != _DEFAULT_CONTEXT:
            return _endpoint_of(context)
    tls_variables = {name: os.environ[name] for name in _TLS_VARIABLES if name in os.environ}
    return Endpoint(host or _DEFAULT_HOST, tls_variables=tls_variables)


def _current_context() -> str:
    try:
        config = json.loads((config_folder() / "config.json").read_bytes())
    except (OSError, ValueError):
        # The docker command too goes on without settings that it cannot read.
        return _DEFAULT_CONTEXT
    return str(config.get("currentContext") or _DEFAULT_CONTEXT)


def _endpoint_of(context: str) -> Endpoint:
    contexts = config_folder() / "contexts"
    context_id = hashlib.sha256(os.fsencode(context)).hexdigest()
    try:
        metadata = json.loads((contexts / "meta" / context_id / "meta.json").read_bytes())
        settings = metadata["Endpoints"]["docker"]
        host = settings["Host"]
    except (OSError, ValueError, KeyError) as error:
        raise SetupFault(
            f"the Docker context {context!r} is chosen, but {contexts} does not describe it",
            hint="Choose another with `docker context use`, or set DOCKER_HOST.",
        ) from error

    tls_variables = {}
    certificates = contexts / "tls" / context_id / "docker"
    if certificates.is_dir():
        tls_variables["DOCKER_CERT_PATH"] = str(certificates)
        if not settings.get("SkipTLSVerify"):
            tls_variables["DOCKER_TLS_VERIFY"] = "1"
    return Endpoint(host, context, tls_variables)
