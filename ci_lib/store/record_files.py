"""Names, reads and writes the files that builds of the main branch leave in a store.

They lie outside `ci-lib-v1/`, so a release that does not know them leaves them alone.
"""

import gzip
import zlib
from contextlib import closing
from datetime import datetime, timezone
from typing import TypeVar

from ci_lib.results.base import Record
from ci_lib.store import layout
from ci_lib.store.backend import Backend, Missing
from ci_lib.system.cancellation import Deadline

ROOT = "ci-lib-records-v1/"

_RecordType = TypeVar("_RecordType", bound=Record)


def folder_of(pipeline: str) -> str:
    return f"{ROOT}{layout.hashed_id(pipeline)}/"


def stem_of_build(started: datetime, run_id: str) -> str:
    """Return the start of the name of a build's file. Such names sort by time."""
    return f"{started.astimezone(timezone.utc):%Y%m%dT%H%M%S%f}-{layout.hashed_id(run_id)}"


def names_newest_first(backend: Backend, folder: str, deadline: Deadline) -> list[str]:
    items = backend.items(folder, deadline)
    return sorted((item.name for item in items if item.name.endswith(".json.gz")), reverse=True)


def read(backend: Backend, name: str, deadline: Deadline) -> bytes | None:
    try:
        with closing(backend.read(name, deadline)) as chunks:
            return b"".join(chunks)
    except Missing:
        return None


def read_record(backend: Backend, name: str, kind: type[_RecordType], deadline: Deadline) -> _RecordType | None:
    """Return None if the file is missing or damaged."""
    content = read(backend, name, deadline)
    try:
        return kind.model_validate_json(gzip.decompress(content or b""))
    except (OSError, EOFError, ValueError, zlib.error):
        return None


def write(backend: Backend, name: str, content: bytes, deadline: Deadline) -> None:
    backend.write(name, [content], len(content), deadline)


def write_json(backend: Backend, name: str, text: str, deadline: Deadline) -> None:
    write(backend, name, gzip.compress(text.encode(), compresslevel=1), deadline)
