"""Which database holds the history, and how to log in to it."""

import os
import re
from pathlib import Path

from ci_lib.config.services import FromVariable, Perf, Ssh, address_of
from ci_lib.database.model import Database, Tunnel
from ci_lib.errors import BadAddress, UsageError
from ci_lib.system import user_dirs

# In seconds.
CONNECT_TIMEOUT = 15
STATEMENT_TIMEOUT = 60
LOCK_TIMEOUT = 300


def default_database() -> Database:
    path = str(user_dirs.data_folder() / "history.sqlite")
    return Database("sqlite:///" + path.replace("%", "%25").replace("?", "%3F"))


def configured_database(perf: Perf) -> Database:
    if perf.database is None:
        return default_database()
    url = _address("perf.database", perf.database)
    user, password = _variable("CI_LIB_DATABASE_USER"), _variable("CI_LIB_DATABASE_PASSWORD")
    if perf.credentials and not (user or password or re.match(r"[^/]*//[^/]+@|.*[?&]user=", url)):
        raise UsageError("the history database needs a login: set CI_LIB_DATABASE_USER and CI_LIB_DATABASE_PASSWORD")
    return Database(url, user, password, _tunnel(perf.ssh) if perf.ssh else None)


def _tunnel(ssh: Ssh) -> Tunnel:
    host, port = _address("perf.ssh.host", ssh.host), _address("perf.ssh.port", ssh.port)
    if not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 2**16):
        raise UsageError(f"perf.ssh.port: '{port}' is not a port number")
    host_key = None if ssh.host_key is None else _address("perf.ssh.host_key", ssh.host_key)
    key_file, password = _variable("CI_LIB_SSH_KEY"), _variable("CI_LIB_SSH_PASSWORD")
    if ssh.credentials and not (key_file or password or _has_own_ssh_login()):
        raise UsageError(
            "the tunnel to the history database needs a login: "
            "set CI_LIB_SSH_USER, and CI_LIB_SSH_KEY or CI_LIB_SSH_PASSWORD"
        )
    return Tunnel(host, int(port), _variable("CI_LIB_SSH_USER"), password, key_file, host_key)


def _has_own_ssh_login() -> bool:
    return bool(_variable("SSH_AUTH_SOCK")) or any(Path(os.path.expanduser("~/.ssh")).glob("id_*"))


def _address(key: str, address: str | FromVariable) -> str:
    try:
        return address_of(address).strip()
    except BadAddress as error:
        raise UsageError(f"{key}: {error}") from None


def _variable(name: str) -> str | None:
    return os.environ.get(name) or None
