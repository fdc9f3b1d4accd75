"""Signs and verifies with gpg, which gets a keyring of its own for each call."""

import codecs
import subprocess
import tempfile
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ci_lib.config.services import APT_KEY
from ci_lib.errors import ConfigurationFault, SetupFault

# The keys arrive on standard input. The shell removes them again, and so does even if ci-lib is killed meanwhile.
# The keyring lies in /tmp, since the path of its agent's socket may have only about a hundred characters.
_WITH_KEYS = """
command -v gpg >/dev/null || exit 127
GNUPGHOME=$(mktemp -d /tmp/ci-lib-keyring.XXXXXXXXXX) || exit
export GNUPGHOME
trap 'gpgconf --kill gpg-agent; rm -rf "$GNUPGHOME"' EXIT
trap 'exit 1' HUP INT PIPE TERM
gpg() { command gpg --batch --quiet --no-options --pinentry-mode loopback --passphrase '' "$@"; }
gpg --import && gpg --trust-model always "$@"
"""
_NOT_FOUND = 127
_MOST_SECONDS = 120
_KEY_HINT = f"{APT_KEY} must name a file from `gpg --armor --export-secret-keys`, of a key without a passphrase."
# In gpg's listing with colons, a key's line has its abilities in this column, and the next line its fingerprint.
_ABILITIES_COLUMN = 11
_FINGERPRINT_COLUMN = 9
# The second is a sound signature by a key that has expired since, which must be able to hand over to a new one.
_SOUND_SIGNATURES = (b"[GNUPG:] GOODSIG ", b"[GNUPG:] EXPKEYSIG ")


class _Key(NamedTuple):
    fingerprint: str
    can_sign: bool


@dataclass(frozen=True)
class Signer:
    """The secret keys of one file. It signs with all of them, so that users can change over from one to another."""

    secret_keys: bytes = field(repr=False)
    keys: tuple[_Key, ...]
    public_keys: bytes

    @classmethod
    def load(cls, content: bytes) -> "Signer":
        """Read a file of secret keys, and make sure that they can sign."""
        secret_keys = content.removeprefix(codecs.BOM_UTF8)
        keys = _listed_keys(_require_success(_gpg(secret_keys, "--with-colons", "--list-secret-keys")))
        if not keys:
            raise ConfigurationFault("the signing key's file holds no secret key", hint=_KEY_HINT)
        if not any(key.can_sign for key in keys):
            raise ConfigurationFault("the signing key has expired, is revoked, or is not for signing", hint=_KEY_HINT)
        signer = cls(secret_keys, keys, public_keys=_require_success(_gpg(secret_keys, "--armor", "--export")))
        signer.sign(b"")
        return signer

    @property
    def fingerprints(self) -> tuple[str, ...]:
        """Those of the keys with which it signs."""
        return tuple(sorted(key.fingerprint for key in self.keys if key.can_sign))

    def sign(self, document: bytes) -> bytes:
        """Return the document with its signatures around it."""
        users = [f"--local-user={fingerprint}" for fingerprint in self.fingerprints]
        return _require_success(self._process(document, *users, "--digest-algo=SHA512", "--clearsign"))

    def verified_text(self, signed_document: bytes) -> bytes | None:
        """Return the text that one of these keys has signed, or None if none has."""
        process = self._process(signed_document, "--status-fd=2", "--decrypt")
        # The exit status would also count the signature of a key that is no longer in the file.
        is_sound = any(line.startswith(_SOUND_SIGNATURES) for line in process.stderr.splitlines())
        has_one_text = process.stderr.count(b"[GNUPG:] PLAINTEXT ") == 1
        return process.stdout if is_sound and has_one_text else None

    def shares_key_with(self, public_keys: bytes) -> bool:
        listing = _gpg(public_keys, "--with-colons", "--list-keys").stdout
        own_fingerprints = {key.fingerprint for key in self.keys}
        return any(key.fingerprint in own_fingerprints for key in _listed_keys(listing))

    def _process(self, document: bytes, *options: str) -> "subprocess.CompletedProcess[bytes]":
        with tempfile.NamedTemporaryFile(prefix="ci-lib-") as file:
            file.write(document)
            file.flush()
            return _gpg(self.secret_keys, "--output=-", *options, file.name)


def _gpg(keys: bytes, *arguments: str) -> "subprocess.CompletedProcess[bytes]":
    try:
        process = subprocess.run(
            ["sh", "-c", _WITH_KEYS, "sh", *arguments],
            input=keys,
            capture_output=True,
            timeout=_MOST_SECONDS,
            start_new_session=True,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise SetupFault(f"gpg gave no answer within {_MOST_SECONDS} seconds") from None
    if process.returncode == _NOT_FOUND:
        raise SetupFault("publishing needs gpg, which this machine lacks", hint="Install gpg and gpg-agent.")
    return process


def _require_success(process: "subprocess.CompletedProcess[bytes]") -> bytes:
    if process.returncode != 0:
        # Earlier lines may quote a damaged line of the key.
        last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ConfigurationFault(f"cannot use the signing key: {last_line.rstrip('.')}", hint=_KEY_HINT)
    return process.stdout


def _listed_keys(listing: bytes) -> tuple[_Key, ...]:
    rows = [line.split(":") for line in listing.decode(errors="replace").splitlines()]
    keys = []
    for row, next_row in pairwise(rows):
        if row[0] in ("sec", "pub"):
            # A capital letter means that the key or one of its subkeys can do that today.
            keys.append(_Key(next_row[_FINGERPRINT_COLUMN], can_sign="S" in row[_ABILITIES_COLUMN]))
    return tuple(keys)
