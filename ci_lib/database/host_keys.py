"""Which keys an SSH server may show, as OpenSSH's SHA256 fingerprints."""

import base64
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import paramiko

from ci_lib.database.model import Tunnel
from ci_lib.errors import ServiceFault, UsageError


def fingerprint(key: bytes) -> str:
    return "SHA256:" + base64.b64encode(hashlib.sha256(key).digest()).decode().rstrip("=")


def trusted(tunnel: Tunnel) -> set[str]:
    if tunnel.host_key is None:
        return _known(tunnel.host if tunnel.port == 22 else f"[{tunnel.host}]:{tunnel.port}")
    if found := {*re.findall(r"SHA256:[A-Za-z0-9+/]{43}", tunnel.host_key), *_keys_in(tunnel.host_key)}:
        return found
    raise UsageError("perf.ssh.host_key is neither a public key ('ssh-ed25519 AAAA...') nor a 'SHA256:...' fingerprint")


def _keys_in(text: str) -> set[str]:
    found = set()
    for key in re.findall(r"(?:ssh|ecdsa)-\S+\s+(AAAA\S+)", text):
        with suppress(ValueError):
            found.add(fingerprint(base64.b64decode(key)))
    return found


def _known(name: str) -> set[str]:
    """Paramiko's own reader gives up on a file with a marker, such as @revoked, and knows no patterns."""
    path = Path(os.path.expanduser("~/.ssh/known_hosts"))
    try:
        lines = [line.strip() for line in path.read_text(errors="replace").splitlines()]
    except FileNotFoundError:
        return set()
    except OSError as error:
        raise ServiceFault(f"cannot read {path}: {error.strerror}") from None
    known = [line for line in lines if line and line[0] not in "#@" and _matches(line.split()[0], name.lower())]
    return _keys_in("\n".join(known)) - _keys_in("\n".join(line for line in lines if line.startswith("@revoked")))


def _matches(hosts: str, name: str) -> bool:
    if hosts.startswith("|1|"):
        with suppress(ValueError, AssertionError):  # paramiko asserts the salt's length
            return paramiko.HostKeys.hash_host(name, hosts) == hosts
        return False
    matching = [
        pattern
        for pattern in hosts.lower().split(",")
        if re.fullmatch(re.escape(pattern.removeprefix("!")).replace(r"\*", ".*").replace(r"\?", "."), name)
    ]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
