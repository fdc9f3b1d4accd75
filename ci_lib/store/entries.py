"""Reading entries, which anything may have happened to."""

import json
from contextlib import closing
from pathlib import PurePosixPath

from ci_lib.results.run import StoredFile
from ci_lib.store import layout
from ci_lib.store.backend import Backend, Missing
from ci_lib.store.model import FORMAT, Entry
from ci_lib.system.cancellation import Deadline

_LARGEST = 16 << 20


def read_small(backend: Backend, name: str, deadline: Deadline) -> bytes:
    """Nothing if it is missing, or too large to be what ci-lib wrote."""
    data = bytearray()
    try:
        with closing(backend.read(name, deadline)) as chunks:
            for chunk in chunks:
                data += chunk
                if len(data) > _LARGEST:
                    return b""
    except Missing:
        return b""
    return bytes(data)


def parse(data: bytes, place: str) -> Entry | None:
    """The entry, if it is whole and belongs at that place."""
    try:
        entry = Entry.model_validate_json(data)
    except ValueError:
        return None
    sound = entry.format == FORMAT and layout.place_of(entry) == place and all(map(is_sound, entry.result.files))
    return entry if sound else None


def is_later(data: bytes) -> bool:
    try:
        return bool(json.loads(data)["format"] > FORMAT)
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def is_sound(file: StoredFile) -> bool:
    path = PurePosixPath(file.path)
    inside = bool(path.parts) and not path.is_absolute() and ".." not in path.parts and "\0" not in file.path
    return inside and file.size >= 0 and bool(layout.SHA256.fullmatch(file.sha256))
