"""Reading entries. Anything may have happened to one: it may be cut short, misplaced or written by a later release."""

import json
from contextlib import closing
from pathlib import PurePosixPath

from ci_lib.results.run import StoredFile
from ci_lib.store import layout
from ci_lib.store.backend import Backend, Item, Missing
from ci_lib.store.model import FORMAT, Entry
from ci_lib.system.cancellation import Deadline

_LARGEST_SMALL_ITEM = 16 * 1024 * 1024


def own_items(backend: Backend, prefix: str, deadline: Deadline) -> list[Item]:
    """Return the items under `prefix`, without any that ci-lib did not write."""
    return [item for item in backend.items(prefix, deadline) if layout.is_ours(item.name)]


def read_small(backend: Backend, name: str, deadline: Deadline) -> bytes:
    """Return the content of an entry or a notice. It is empty if the item is missing, or too large to be ci-lib's."""
    content = bytearray()
    try:
        with closing(backend.read(name, deadline)) as chunks:
            for chunk in chunks:
                content += chunk
                if len(content) > _LARGEST_SMALL_ITEM:
                    return b""
    except Missing:
        return b""
    return bytes(content)


def parse(content: bytes, path: str) -> Entry | None:
    """Return the entry that was read from `path`, or None unless it is whole and belongs there."""
    try:
        entry = Entry.model_validate_json(content)
    except ValueError:
        return None
    if entry.format != FORMAT:
        return None
    if layout.path_of(entry) != path:
        return None
    if not all(is_valid_file(file) for file in entry.result.files):
        return None
    return entry


def has_later_format(content: bytes) -> bool:
    """Return whether this is an entry that only a later release can read."""
    try:
        entry_format = json.loads(content)["format"]
        return bool(entry_format > FORMAT)
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def is_valid_file(file: StoredFile) -> bool:
    """Return whether the file names a blob, and can be fetched without writing outside the run's folder."""
    has_valid_hash = layout.SHA256.fullmatch(file.sha256) is not None
    return has_valid_hash and file.size >= 0 and _stays_in_folder(file.path)


def _stays_in_folder(path_text: str) -> bool:
    if "\0" in path_text:
        return False
    path = PurePosixPath(path_text)
    if not path.parts or path.is_absolute():
        return False
    return ".." not in path.parts
