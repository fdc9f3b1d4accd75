"""Which database holds the history, and how to log in to it."""

import os
import re
from pathlib import Path

from ci_lib.config.services import FromVariable, Perf, Ssh, address_of
from ci_lib.database.model import Database, Tunnel
from ci_lib.errors import BadAddress, UsageError
from ci_lib.system import user_dirs

# The seconds that are allowed for connecting, for one statement, and for other writers to finish.
CONNECT_TIMEOUT = 15
STATEMENT_TIMEOUT = 60
LOCK_TIMEOUT = 300
# This covers all the steps of opening a tunnel, some of which have no limit of their own, such as asking an SSH agent.
OPENING_TIMEOUT = 120

_HIGHEST_PORT = 65535
_LOGIN_BEFORE_HOST = re.compile(r"[^/]*//[^/]+@")
_LOGIN_AMONG_OPTIONS = re.compile(r".*[?&]user=")


def default_database() -> Database:
    """Return this machine's own history, an SQLite file in the user's data folder."""
    path = user_dirs.data_folder() / "history.sqlite"
    # Only these two characters have a meaning in the path of an SQLite URL.
    quoted_path = str(path).replace("%", "%25").replace("?", "%3F")
    return Database(f"sqlite:///{quoted_path}")


def configured_database(perf: Perf) -> Database:
    """Return the database that the `perf` section names, with the logins that the environment holds for it."""
    if perf.database is None:
        return default_database()
    url = _resolve_address("perf.database", perf.database)
    user = _variable("CI_LIB_DATABASE_USER")
    password = _variable("CI_LIB_DATABASE_PASSWORD")
    has_login = user is not None or password is not None or _holds_login(url)
    if perf.credentials and not has_login:
        raise UsageError("the history database needs a login: set CI_LIB_DATABASE_USER and CI_LIB_DATABASE_PASSWORD")
    tunnel = _configured_tunnel(perf.ssh) if perf.ssh else None
    return Database(url, user, password, tunnel)


def _holds_login(url: str) -> bool:
    return bool(_LOGIN_BEFORE_HOST.match(url) or _LOGIN_AMONG_OPTIONS.match(url))


def _configured_tunnel(ssh: Ssh) -> Tunnel:
    host = _resolve_address("perf.ssh.host", ssh.host)
    port = _resolve_address("perf.ssh.port", ssh.port)
    if not _is_port_number(port):
        raise UsageError(f"perf.ssh.port: '{port}' is not a port number")
    host_key = None
    if ssh.host_key is not None:
        host_key = _resolve_address("perf.ssh.host_key", ssh.host_key)

    user = _variable("CI_LIB_SSH_USER")
    password = _variable("CI_LIB_SSH_PASSWORD")
    key_file = _variable("CI_LIB_SSH_KEY")
    has_login = key_file is not None or password is not None
    if ssh.credentials and not has_login and not _user_has_ssh_keys():
        raise UsageError(
            "the tunnel to the history database needs a login: "
            "set CI_LIB_SSH_USER, and CI_LIB_SSH_KEY or CI_LIB_SSH_PASSWORD"
        )
    return Tunnel(host=host, port=int(port), user=user, password=password, key_file=key_file, host_key=host_key)


def _is_port_number(text: str) -> bool:
    if not re.fullmatch("[0-9]{1,5}", text):
        return False
    return 1 <= int(text) <= _HIGHEST_PORT


def _user_has_ssh_keys() -> bool:
    """Return whether the user has an SSH agent, or a key in ~/.ssh."""
    if _variable("SSH_AUTH_SOCK"):
        return True
    ssh_folder = Path(os.path.expanduser("~/.ssh"))
    return any(ssh_folder.glob("id_*"))


def _resolve_address(key: str, address: str | FromVariable) -> str:
    try:
        return address_of(address).strip()
    except BadAddress as error:
        raise UsageError(f"{key}: {error}") from None


def _variable(name: str) -> str | None:
    """Return the value of an environment variable, or None if it is unset or empty."""
    return os.environ.get(name) or None
