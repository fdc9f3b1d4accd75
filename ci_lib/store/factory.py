"""Opens the storage that the configuration names. No message repeats an address, which a variable may keep secret."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ci_lib.config import services
from ci_lib.errors import BadAddress, UsageError
from ci_lib.store.backend import STORE, Backend, Purpose
from ci_lib.store.folder import FolderBackend
from ci_lib.store.store import Store
from ci_lib.store.watched import WatchedBackend
from ci_lib.system import user_dirs

_S3_URL = re.compile(r"s3://(?P<bucket>[\w.-]{1,255})(?P<path>/[^\x00-\x1f]*)?", re.ASCII)
_FILE_URL = re.compile(r"file://(?:localhost)?(?P<path>/.*)")
_ENDPOINT_URL = re.compile(
    r"""
    https?://
    (?: [A-Za-z0-9][A-Za-z0-9.-]* | \[[0-9A-Fa-f:]+\] )  # a host's name, or an IP address
    (?: :(?P<port>[0-9]{1,5}) )?
    (?: /[^\s?\#@]* )?                                   # a path, with no query, fragment or login
    """,
    re.VERBOSE,
)
_HIGHEST_PORT = 65535
_VISIBLE_ASCII = re.compile("[!-~]+")


class Bucket(NamedTuple):
    """A place on S3. Without an endpoint, boto3 chooses the server."""

    name: str
    prefix: str
    endpoint: str | None


def open_store(config: services.Store | None) -> Store:
    """Return the configured store, or this machine's own if there is none. Nothing is read or written yet."""
    if config is None:
        return Store(FolderBackend(user_dirs.cache_folder() / "store", shared=False))
    return Store(open_backend(locate(config, STORE), STORE))


def locate(config: services.Storage, purpose: Purpose) -> Path | Bucket:
    """Return the place that the configuration names, with the values of the variables that it refers to."""
    url_key = f"{purpose.key}.url"
    url = _resolve_address(url_key, config.url)
    s3_match = _S3_URL.fullmatch(url)
    if s3_match:
        parts = [part for part in (s3_match["path"] or "").split("/") if part]
        if "." in parts or ".." in parts:
            raise _address_error(url_key, config.url, expected="s3://bucket/prefix, without '.' or '..' in the prefix")
        return Bucket(s3_match["bucket"], "/".join(parts), _s3_endpoint(config, purpose))

    file_match = _FILE_URL.fullmatch(url)
    path = unquote(file_match["path"]) if file_match else url
    if not path.startswith("/") or "\0" in path:
        raise _address_error(url_key, config.url, expected="s3://bucket/prefix or an absolute path")
    return Path(path)


def open_backend(place: Path | Bucket, purpose: Purpose) -> Backend:
    if isinstance(place, Path):
        return WatchedBackend(FolderBackend(place, shared=True, purpose=purpose), purpose)
    try:
        from ci_lib.store.s3 import S3Backend
    except ImportError as error:
        raise UsageError(
            f"a {purpose.noun} on S3 needs boto3", hint="Install it with: pip install 'ci-lib[s3]'"
        ) from error
    return S3Backend(place.name, place.prefix, place.endpoint, _s3_login(purpose), purpose)


def _s3_endpoint(config: services.Storage, purpose: Purpose) -> str | None:
    if config.endpoint is None:
        return None
    key = f"{purpose.key}.endpoint"
    endpoint = _resolve_address(key, config.endpoint)
    if not _is_valid_endpoint(endpoint):
        raise _address_error(key, config.endpoint, expected="a URL like https://s3.example.com, without a login")
    return endpoint


def _is_valid_endpoint(url: str) -> bool:
    match = _ENDPOINT_URL.fullmatch(url)
    if match is None:
        return False
    port = match["port"]
    return port is None or int(port) <= _HIGHEST_PORT


def _s3_login(purpose: Purpose) -> tuple[str, str] | None:
    """Return the access key and the secret key from ci-lib's variables, or None to let boto3 find its own."""
    secret_key_variable, access_key_variable = purpose.login
    access_key = os.environ.get(access_key_variable, "").strip()
    secret_key = os.environ.get(secret_key_variable, "").strip()
    if not access_key and not secret_key:
        return None
    if not access_key or not secret_key:
        raise UsageError(
            f"the {purpose.noun}'s login is incomplete: "
            f"set both {secret_key_variable} and {access_key_variable}, or neither"
        )
    # The access key goes into a header. If it is unfit for one, boto3's error would quote it.
    if not _VISIBLE_ASCII.fullmatch(access_key):
        raise UsageError(f"{access_key_variable} is not an access key: it may hold only visible ASCII characters")
    return access_key, secret_key


def _resolve_address(key: str, address: str | services.FromVariable) -> str:
    try:
        return services.address_of(address).strip()
    except BadAddress as error:
        raise UsageError(f"{key}: {error}") from None


def _address_error(key: str, address: str | services.FromVariable, *, expected: str) -> UsageError:
    if isinstance(address, str):
        return UsageError(f"{key} is not {expected}")
    return UsageError(f"{key}, from the variable {address.env}, is not {expected}")
