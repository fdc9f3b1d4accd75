"""Opens the store that the configuration names. No message repeats an address, which a variable may keep secret."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from ci_lib.config import services
from ci_lib.errors import BadAddress, UsageError
from ci_lib.store.backend import Backend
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


def open_store(config: services.Store | None) -> Store:
    """Return the configured store, or this machine's own if there is none. Nothing is read or written yet."""
    if config is None:
        return Store(FolderBackend(user_dirs.cache_folder() / "store", shared=False))
    url = _resolve_address("url", config.url)
    s3_match = _S3_URL.fullmatch(url)
    if s3_match:
        return Store(_open_s3(s3_match["bucket"], s3_match["path"] or "", config))
    return Store(_open_shared_folder(url, config))


def _open_shared_folder(url: str, config: services.Store) -> Backend:
    file_match = _FILE_URL.fullmatch(url)
    path = unquote(file_match["path"]) if file_match else url
    if not path.startswith("/") or "\0" in path:
        raise _address_error("url", config.url, expected="s3://bucket/prefix or an absolute path")
    return WatchedBackend(FolderBackend(Path(path), shared=True))


def _open_s3(bucket: str, path: str, config: services.Store) -> Backend:
    parts = [part for part in path.split("/") if part]
    if "." in parts or ".." in parts:
        raise _address_error("url", config.url, expected="s3://bucket/prefix, without '.' or '..' in the prefix")
    prefix = "/".join(parts)
    endpoint = _s3_endpoint(config)
    try:
        from ci_lib.store.s3 import S3Backend
    except ImportError as error:
        raise UsageError("a store on S3 needs boto3", hint="Install it with: pip install 'ci-lib[s3]'") from error
    return S3Backend(bucket, prefix, endpoint, _s3_login())


def _s3_endpoint(config: services.Store) -> str | None:
    """Return the URL of the S3 server, or None to let boto3 choose it."""
    if config.endpoint is None:
        return None
    endpoint = _resolve_address("endpoint", config.endpoint)
    if not _is_valid_endpoint(endpoint):
        raise _address_error("endpoint", config.endpoint, expected="a URL like https://s3.example.com, without a login")
    return endpoint


def _is_valid_endpoint(url: str) -> bool:
    match = _ENDPOINT_URL.fullmatch(url)
    if match is None:
        return False
    port = match["port"]
    return port is None or int(port) <= _HIGHEST_PORT


def _s3_login() -> tuple[str, str] | None:
    """Return the access key and the secret key from ci-lib's variables, or None to let boto3 find its own."""
    secret_key_variable, access_key_variable = services.STORE_LOGIN
    access_key = os.environ.get(access_key_variable, "").strip()
    secret_key = os.environ.get(secret_key_variable, "").strip()
    if not access_key and not secret_key:
        return None
    if not access_key or not secret_key:
        raise UsageError(
            f"the store's login is incomplete: set both {secret_key_variable} and {access_key_variable}, or neither"
        )
    # The access key goes into a header. If it is unfit for one, boto3's error would quote it.
    if not _VISIBLE_ASCII.fullmatch(access_key):
        raise UsageError(f"{access_key_variable} is not an access key: it may hold only visible ASCII characters")
    return access_key, secret_key


def _resolve_address(key: str, address: str | services.FromVariable) -> str:
    try:
        return services.address_of(address).strip()
    except BadAddress as error:
        raise UsageError(f"store.{key}: {error}") from None


def _address_error(key: str, address: str | services.FromVariable, *, expected: str) -> UsageError:
    if isinstance(address, str):
        return UsageError(f"store.{key} is not {expected}")
    return UsageError(f"store.{key}, from the variable {address.env}, is not {expected}")
