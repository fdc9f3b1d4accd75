"""The file with which a user points apt at a repository."""

from pathlib import Path
from urllib.parse import quote

from ci_lib.apt.entries import format_fields
from ci_lib.store.factory import Bucket


def url_of(place: Path | Bucket) -> str:
    """Return the address at which apt can read a folder or a public bucket."""
    if isinstance(place, Path):
        return place.as_uri()
    if place.endpoint:
        bucket_url = f"{place.endpoint.rstrip('/')}/{place.name}"
    else:
        bucket_url = f"https://{place.name}.s3.amazonaws.com"
    return f"{bucket_url}/{quote(place.prefix)}".rstrip("/")


def sources_name(suite: str, component: str) -> str:
    """Return the file's path in the repository."""
    if component == "main":
        return f"{suite}.sources"
    return f"{suite}-{component}.sources"


def sources_text(url: str, suite: str, component: str, public_keys: bytes) -> bytes:
    """Return a file for /etc/apt/sources.list.d. It holds the keys too, so that it is all that a user needs."""
    # In a field, a dot stands for an empty line.
    key_lines = [f"\n {line or '.'}" for line in public_keys.decode().splitlines()]
    fields = {"Types": "deb", "URIs": url, "Suites": suite, "Components": component, "Signed-By": "".join(key_lines)}
    return format_fields(fields).encode()
