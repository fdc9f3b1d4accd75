"""The records that builds of the main branch leave in a store.

    ci-lib-records-v1/<pipeline id>/builds/<start>-<run id>.json.gz   one build's commit, debs and verdicts
    ci-lib-records-v1/<pipeline id>/scans/<build id>.json.gz          what the latest scan of a build folder found
    ci-lib-records-v1/<pipeline id>/times/<stage id>.json.gz          how long each file took when it was last compiled

Pins, which every release honours, keep the debs of each pipeline's latest record.
"""

from collections.abc import Iterator

from ci_lib.results.impact import MainRecord
from ci_lib.store import layout, record_files
from ci_lib.store.backend import Backend
from ci_lib.system.cancellation import Deadline

_FORMAT = 1
# A pass that is older than this many builds of the main branch vouches for nothing.
KEPT_BUILDS = 100


class Records:
    """The records of one pipeline."""

    def __init__(self, backend: Backend, pipeline: str) -> None:
        self._backend = backend
        self._pipeline = pipeline
        self._folder = record_files.folder_of(pipeline)

    def exist(self, deadline: Deadline) -> bool:
        return bool(self._names_newest_first(deadline))

    def newest_first(self, deadline: Deadline) -> Iterator[MainRecord]:
        """Yield the records. They end at one that cannot be read, since it may hold a failure that outdates a pass."""
        for name in self._names_newest_first(deadline):
            record = _read_record(self._backend, name, deadline)
            if record is None:
                return
            yield record

    def add(self, record: MainRecord, deadline: Deadline) -> None:
        """Store a record. Its debs must be in the store already, or it will merely name them."""
        name = f"{self._folder}builds/{record_files.stem_of_build(record.started, record.run)}.json.gz"
        record_files.write_json(self._backend, name, record.model_dump_json(), deadline)
        names = self._names_newest_first(deadline)
        for old_name in names[KEPT_BUILDS:]:
            self._backend.delete(old_name, deadline)
        if names[:1] == [name]:
            _pin_debs(self._backend, record, deadline)

    def read_scans(self, build_id: str, deadline: Deadline) -> bytes | None:
        return record_files.read(self._backend, self._scans_name(build_id), deadline)

    def write_scans(self, build_id: str, content: bytes, deadline: Deadline) -> None:
        record_files.write(self._backend, self._scans_name(build_id), content, deadline)

    def read_compile_times(self, stage_id: str, deadline: Deadline) -> bytes | None:
        return record_files.read(self._backend, self._times_name(stage_id), deadline)

    def write_compile_times(self, stage_id: str, content: bytes, deadline: Deadline) -> None:
        record_files.write(self._backend, self._times_name(stage_id), content, deadline)

    def _times_name(self, stage_id: str) -> str:
        return f"{self._folder}times/{layout.hashed_id(stage_id)}.json.gz"

    def _scans_name(self, build_id: str) -> str:
        return f"{self._folder}scans/{layout.hashed_id(build_id)}.json.gz"

    def _names_newest_first(self, deadline: Deadline) -> list[str]:
        return record_files.names_newest_first(self._backend, f"{self._folder}builds/", deadline)


def renew_pins(backend: Backend, deadline: Deadline) -> None:
    """Pin the debs of each pipeline's latest record anew. A pin expires if the main branch rests for a week."""
    latest_names = {}
    for name in sorted(item.name for item in backend.items(record_files.ROOT, deadline)):
        folder, _, file_name = name.rpartition("/")
        if folder.endswith("/builds") and file_name.endswith(".json.gz"):
            latest_names[folder] = name
    for name in latest_names.values():
        record = _read_record(backend, name, deadline)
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


def _read_record(backend: Backend, name: str, deadline: Deadline) -> MainRecord | None:
    record = record_files.read_record(backend, name, MainRecord, deadline)
    return record if record and record.format == _FORMAT else None
