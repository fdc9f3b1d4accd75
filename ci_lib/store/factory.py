"""From the configuration's `store` to a Store. No message repeats an address, which a variable may keep secret."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from ci_lib.config import services
from ci_lib.errors import BadAddress, UsageError
from ci_lib.store.backend import Backend
from ci_lib.store.folder import Folder
from ci_lib.store.store import Store
from ci_lib.system import user_dirs

_S3 = re.compile(r"s3://([\w.-]{1,255})(/[^\x00-\x1f]*)?", re.ASCII)
_FILE = re.compile(r"file://(?:localhost)?(/.*)")
_ENDPOINT = re.compile(r"https?://([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[^\s?#@]*)?")


def open_store(config: services.Store | None) -> Store:
    """The configured store, or this machine's own. Nothing is read or written yet."""
    if config is None:
        return Store(Folder(user_dirs.cache_folder() / "store", shared=False))
    url = _address("url", config.url)
    if found := _S3.fullmatch(url):
        return Store(_open_s3(found[1], found[2] or "", config))
    path = unquote(found[1]) if (found := _FILE.fullmatch(url)) else url
    if not path.startswith("/") or "\0" in path:
        raise _bad("url", config.url, "s3://bucket/prefix or an absolute path")
    return Store(Folder(Path(path), shared=True))


def _open_s3(bucket: str, path: str, config: services.Store) -> Backend:
    steps = [step for step in path.split("/") if step]
    if {".", ".."} & set(steps):
        raise _bad("url", config.url, "s3://bucket/prefix, without '.' or '..' in the prefix")
    endpoint = None
    if config.endpoint is not None:
        endpoint = _address("endpoint", config.endpoint)
        if not (found := _ENDPOINT.fullmatch(endpoint)) or int((found[2] or ":0")[1:]) > 65535:
            raise _bad("endpoint", config.endpoint, "a URL like https://s3.example.com, without a login")
    try:
        from ci_lib.store.s3 import S3
    except ImportError as error:
        raise UsageError("a store on S3 needs boto3. Install it with: pip install 'ci-lib[s3]'") from error
    return S3(bucket, "/".join(steps), endpoint, _login())


def _address(key: str, address: str | services.FromVariable) -> str:
    try:
        return services.address_of(address).strip()
    except BadAddress as error:
        raise UsageError(f"store.{key}: {error}") from None


def _bad(key: str, address: str | services.FromVariable, wanted: str) -> UsageError:
    source = "" if isinstance(address, str) else f", from the variable {address.env},"
    return UsageError(f"store.{key}{source} is not {wanted}")


def _login() -> tuple[str, str] | None:
    secret, user = (os.environ.get(name, "").strip() for name in services.STORE_LOGIN)
    if bool(secret) != bool(user):
        raise UsageError(f"set both {' and '.join(services.STORE_LOGIN)}, or neither")
    if not re.fullmatch("[!-~]*", user):  # it goes into a header, which an error would then quote
        raise UsageError(f"{services.STORE_LOGIN[1]} is not an access key")
    return (user, secret) if user else None
