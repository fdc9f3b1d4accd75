"""Which keys an SSH server may show, as OpenSSH's SHA256 fingerprints.

`paramiko.HostKeys` reads `known_hosts` too, but cannot replace this module: it raises on a file with a marker such as
`@revoked`, and it matches no wildcards.
"""

import base64
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

import paramiko

from ci_lib.database.model import DEFAULT_SSH_PORT, Tunnel
from ci_lib.errors import ServiceFault, UsageError

_FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")
# A public key is written as its type, and then its bytes in base64.
_PUBLIC_KEY = re.compile(r"(?:ssh|ecdsa)-\S+\s+(?P<base64>AAAA\S+)")
# `ssh-keygen -H` replaces each host's name with a salted hash that starts like this.
_HASHED_HOST_PREFIX = "|1|"


def trusted_fingerprints(tunnel: Tunnel) -> set[str]:
    """Return the keys that `perf.ssh.host_key` names, or else those that the user's `known_hosts` has for the host."""
    if tunnel.host_key is None:
        return _known_fingerprints(_name_in_known_hosts(tunnel))
    fingerprints = set(_FINGERPRINT.findall(tunnel.host_key))
    fingerprints |= _fingerprints_of_keys_in(tunnel.host_key)
    if not fingerprints:
        raise UsageError(
            "perf.ssh.host_key is neither a public key ('ssh-ed25519 AAAA...') nor a 'SHA256:...' fingerprint"
        )
    return fingerprints


def _name_in_known_hosts(tunnel: Tunnel) -> str:
    host = tunnel.host.lower()
    if tunnel.port == DEFAULT_SSH_PORT:
        return host
    return f"[{host}]:{tunnel.port}"


def _known_fingerprints(host: str) -> set[str]:
    """Return the keys that `known_hosts` lists for the host, without those that it revokes for any host."""
    listed_lines = []
    revoked_lines = []
    for line in _read_known_hosts():
        if line.startswith("@revoked"):
            revoked_lines.append(line)
        elif _is_line_for_host(line, host):
            listed_lines.append(line)
    listed = _fingerprints_of_keys_in("\n".join(listed_lines))
    revoked = _fingerprints_of_keys_in("\n".join(revoked_lines))
    return listed - revoked


def _read_known_hosts() -> list[str]:
    path = Path(os.path.expanduser("~/.ssh/known_hosts"))
    try:
        text = path.read_text(errors="replace")
    except FileNotFoundError:
        return []
    except OSError as error:
        raise ServiceFault(f"cannot read {path}: {error.strerror}") from None
    return [line.strip() for line in text.splitlines()]


def _is_line_for_host(line: str, host: str) -> bool:
    # A line with a marker, such as @cert-authority, holds no key of the host's own.
    if not line or line.startswith(("#", "@")):
        return False
    hosts_field = line.split()[0]
    if hosts_field.startswith(_HASHED_HOST_PREFIX):
        return _matches_hash(host, hosts_field)
    return _matches_patterns(host, hosts_field.lower().split(","))


def _matches_hash(host: str, hashed_host: str) -> bool:
    try:
        # paramiko takes the salt from the second argument.
        return paramiko.HostKeys.hash_host(host, hashed_host) == hashed_host
    except (ValueError, AssertionError):
        # The line is damaged. paramiko checks the salt's length with an assertion.
        return False


def _matches_patterns(host: str, patterns: list[str]) -> bool:
    """Return whether the host matches one of the patterns, and none of those that start with `!`."""
    is_included = False
    for pattern in patterns:
        if not _matches_wildcards(host, pattern.removeprefix("!")):
            continue
        if pattern.startswith("!"):
            return False
        is_included = True
    return is_included


def _matches_wildcards(host: str, pattern: str) -> bool:
    # fnmatch would read the brackets of "[host]:2222" as a set of characters.
    expression = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
    return re.fullmatch(expression, host) is not None


def _fingerprints_of_keys_in(text: str) -> set[str]:
    """Return the fingerprint of each public key in the text. A key that is not valid base64 is passed over."""
    fingerprints = set()
    for match in _PUBLIC_KEY.finditer(text):
        with suppress(ValueError):
            fingerprints.add(_fingerprint(base64.b64decode(match["base64"])))
    return fingerprints


def _fingerprint(public_key: bytes) -> str:
    # `PKey.fingerprint` gives the same text, but only for the types of key that paramiko can parse.
    digest = hashlib.sha256(public_key).digest()
    unpadded = base64.b64encode(digest).decode().rstrip("=")
    return f"SHA256:{unpadded}"
