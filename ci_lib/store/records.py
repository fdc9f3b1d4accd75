"""The records that builds of the main branch leave in a store.

    ci-lib-records-v1/<pipeline id>/builds/<start>-<run id>.json.gz   one build's commit, debs and verdicts
    ci-lib-records-v1/<pipeline id>/scans/<build id>.json.gz          what the latest scan of a build folder found
    ci-lib-records-v1/<pipeline id>/times/<stage id>.json.gz          how long each file took when it was last compiled

They lie outside `ci-lib-v1/`, so a release that does not know them leaves them alone. Pins, which every release
honours, keep the debs of each pipeline's latest record.
"""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import closing
from datetime import timezone

from ci_lib.results.impact import MainRecord
from ci_lib.store import layout
from ci_lib.store.backend import Backend, Missing
from ci_lib.system.cancellation import Deadline

_ROOT = "ci-lib-records-v1/"
_FORMAT = 1
# A pass that is older than this many builds of the main branch vouches for nothing.
KEPT_BUILDS = 100


class Records:
    """The records of one pipeline."""

    def __init__(self, backend: Backend, pipeline: str) -> None:
        self._backend = backend
        self._pipeline = pipeline
        self._folder = f"{_ROOT}{layout.hashed_id(pipeline)}/"

    def exist(self, deadline: Deadline) -> bool:
        return bool(self._names_newest_first(deadline))

    def newest_first(self, deadline: Deadline) -> Iterator[MainRecord]:
        """Yield the records. They end at one that cannot be read, since it may hold a failure that outdates a pass."""
        for name in self._names_newest_first(deadline):
            record = _parse(_read(self._backend, name, deadline))
            if record is None:
                return
            yield record

    def add(self, record: MainRecord, deadline: Deadline) -> None:
        """Store a record. Its debs must be in the store already, or it will merely name them."""
        started = record.started.astimezone(timezone.utc)
        name = f"{self._folder}builds/{started:%Y%m%dT%H%M%S%f}-{layout.hashed_id(record.run)}.json.gz"
        self._write(name, gzip.compress(record.model_dump_json().encode(), compresslevel=1), deadline)
        names = self._names_newest_first(deadline)
        for old_name in names[KEPT_BUILDS:]:
            self._backend.delete(old_name, deadline)
        if names[:1] == [name]:
            _pin_debs(self._backend, record, deadline)

    def read_scans(self, build_id: str, deadline: Deadline) -> bytes | None:
        return _read(self._backend, self._scans_name(build_id), deadline)

    def write_scans(self, build_id: str, content: bytes, deadline: Deadline) -> None:
        self._write(self._scans_name(build_id), content, deadline)

    def read_compile_times(self, stage_id: str, deadline: Deadline) -> bytes | None:
        return _read(self._backend, self._times_name(stage_id), deadline)

    def write_compile_times(self, stage_id: str, content: bytes, deadline: Deadline) -> None:
        self._write(self._times_name(stage_id), content, deadline)

    def _times_name(self, stage_id: str) -> str:
        return f"{self._folder}times/{layout.hashed_id(stage_id)}.json.gz"

    def _scans_name(self, build_id: str) -> str:
        return f"{self._folder}scans/{layout.hashed_id(build_id)}.json.gz"

    def _names_newest_first(self, deadline: Deadline) -> list[str]:
        items = self._backend.items(f"{self._folder}builds/", deadline)
        return sorted((item.name for item in items if item.name.endswith(".json.gz")), reverse=True)

    def _write(self, name: str, content: bytes, deadline: Deadline) -> None:
        self._backend.write(name, [content], len(content), deadline)


def renew_pins(backend: Backend, deadline: Deadline) -> None:
    """Pin the debs of each pipeline's latest record anew. A pin expires if the main branch rests for a week."""
    latest_names = {}
    for name in sorted(item.name for item in backend.items(_ROOT, deadline)):
        folder, _, file_name = name.rpartition("/")
        if folder.endswith("/builds") and file_name.endswith(".json.gz"):
            latest_names[folder] = name
    for name in latest_names.values():
        record = _parse(_read(backend, name, deadline))
        if record:
            _pin_debs(backend, record, deadline)


def _pin_debs(backend: Backend, record: MainRecord, deadline: Deadline) -> None:
    """Let the pipeline's pins name these debs, and no others."""
    holder = f"the latest record of {record.pipeline}"
    paths = {layout.pin_path(holder, deb.sha256) for deb in record.debs if layout.SHA256.fullmatch(deb.sha256)}
    for path in paths:
        backend.write(path, (), 0, deadline)
    for item in backend.items(layout.pin_prefix(holder), deadline):
        if item.name not in paths:
            backend.delete(item.name, deadline)


def _read(backend: Backend, name: str, deadline: Deadline) -> bytes | None:
    try:
        with closing(backend.read(name, deadline)) as chunks:
            return b"".join(chunks)
    except Missing:
        return None


def _parse(content: bytes | None) -> MainRecord | None:
    try:
        record = MainRecord.model_validate_json(gzip.decompress(content or b""))
    except (OSError, EOFError, ValueError, zlib.error):
        return None
    return record if record.format == _FORMAT else None
