"""The store as the rest of ci_lib uses it: entries, and the files that they name."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from ci_lib.errors import NodeFault, ServiceFault, UsageError
from ci_lib.results.run import StoredFile
from ci_lib.store import entries, inventory, layout, pins, pruning
from ci_lib.store.backend import Backend, Item, Missing
from ci_lib.store.builds import RecordedBuilds
from ci_lib.store.model import Entry, Listing, PruneResult
from ci_lib.store.records import Records, renew_pins
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.system.sickness import fault_class_for

_SHOWN_HASH_DIGITS = 12


class _ContentMismatch(Exception):
    """The bytes are not those that the file's size and hash describe."""


class Store:
    """Keeps the results of stages with their files. Any number of threads, processes and machines may share one."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.location = backend.location
        self.shared = backend.shared

    def save(self, entry: Entry, folder: Path, deadline: Deadline) -> None:
        """Store the entry's files, which are in `folder`, and then the entry. They stay pinned for its run."""
        for file in entry.result.files:
            _require_valid_file(file)
        pins.pin(self._backend, entry.run, entry, deadline)
        for file in entry.result.files:
            if not self._has_intact_blob(file, deadline):
                self._upload(file, folder / file.path, deadline)
        self.write_entry(entry, deadline)

    def write_entry(self, entry: Entry, deadline: Deadline) -> None:
        """Store an entry whose files are in the store already, and pinned."""
        content = entry.model_dump_json().encode()
        self._backend.write(layout.path_of(entry), [content], len(content), deadline)

    def find(
        self,
        pipeline: str,
        stage: str,
        key: str,
        scopes: Sequence[str],
        deadline: Deadline,
        *,
        pin_for: str | None,
        verify: bool = True,
    ) -> Entry | None:
        """Return the entry with this key from the first scope that has it with all its files, or None.

        `pin_for` is the id of a run that will use the entry, which is then pinned for that run and marked as used.
        If it is None, nothing is written. Without `verify`, the files' sizes are checked, but not their hashes.
        """
        for scope in scopes:
            folder = layout.entry_folder(pipeline, stage, scope)
            path = layout.entry_path(folder, key)
            entry = self._read_entry(path, deadline)
            if entry is None or not entry.result.status.succeeded:
                continue
            # The pin comes before the check, or a prune could remove a blob that the check has just seen.
            if pin_for is not None:
                pins.pin(self._backend, pin_for, entry, deadline)
            if not self._has_all_blobs(entry, deadline, verify=verify):
                continue
            if pin_for is not None:
                self._backend.write(layout.use_marker_path(path), (), 0, deadline)
            return entry
        return None

    def latest(
        self, pipeline: str, stage: str, scopes: Sequence[str], deadline: Deadline | None = None
    ) -> Entry | None:
        """Return the stage's most recent reusable entry in any of the scopes, or None. Its files are not checked."""
        deadline = deadline or Deadline()
        items: list[Item] = []
        for scope in scopes:
            items += entries.own_items(self._backend, layout.entry_folder(pipeline, stage, scope), deadline)
        items.sort(key=lambda item: item.modified, reverse=True)

        # S3 counts in whole seconds, so several entries may share the latest time. Their own times then decide.
        candidates: list[Entry] = []
        latest_time = float("-inf")
        for item in items:
            if item.modified < latest_time:
                break
            entry = self._read_entry(item.name, deadline)
            if entry is not None:
                candidates.append(entry)
                latest_time = item.modified
        return max(candidates, key=lambda entry: entry.created.timestamp(), default=None)

    def cached_commits(self, pipeline: str, stage: str, scopes: Sequence[str], deadline: Deadline) -> set[str]:
        """Return the commits at which the stage has left a reusable entry in any of the scopes."""
        commits = set()
        for scope in scopes:
            for item in entries.own_items(self._backend, layout.entry_folder(pipeline, stage, scope), deadline):
                entry = self._read_entry(item.name, deadline)
                if entry and entry.is_reusable and entry.commit:
                    commits.add(entry.commit)
        return commits

    def fetch(self, file: StoredFile, target: Path, deadline: Deadline) -> None:
        """Download a file to `target`, which is replaced only once the whole file has been checked."""
        _require_valid_file(file)
        blob_path = layout.blob_path(file.sha256)
        try:
            with files.replacing(target) as copy, closing(self._backend.read(blob_path, deadline)) as chunks:
                for chunk in _verified_chunks(chunks, file):
                    copy.write(chunk)
        except Missing:
            raise self._lost_file_error(file, "is missing from the store") from None
        except _ContentMismatch:
            raise self._lost_file_error(file, "is damaged in the store") from None

    def release(self, run_id: str, deadline: Deadline | None = None) -> None:
        """Drop the run's pins, so that a prune may remove what it used."""
        pins.release(self._backend, run_id, deadline or Deadline())

    def records(self, pipeline: str) -> Records:
        return Records(self._backend, pipeline)

    def builds(self, pipeline: str) -> RecordedBuilds:
        return RecordedBuilds(self._backend, pipeline)

    def has_file(self, file: StoredFile, deadline: Deadline) -> bool:
        """Return whether the store has a file of that hash and size. Its content is not checked."""
        blob = self._backend.stat(layout.blob_path(file.sha256), deadline)
        return blob is not None and blob.size == file.size

    def listing(self, deadline: Deadline) -> Listing:
        return inventory.list_store(self._backend, deadline)

    def prune(
        self, deadline: Deadline, *, older_than: float | None = None, max_size: int | None = None, dry_run: bool = False
    ) -> PruneResult:
        """Remove what nothing needs, entries unused for `older_than` seconds, and more until `max_size` bytes fit."""
        if not dry_run:
            renew_pins(self._backend, deadline)
        return pruning.prune(self._backend, deadline, older_than=older_than, max_size=max_size, dry_run=dry_run)

    def keeps_removed_files(self, deadline: Deadline) -> bool:
        """Return whether what a prune removes still takes up space, as in a bucket with versions."""
        return self._backend.keeps_deleted_items(deadline)

    def _read_entry(self, path: str, deadline: Deadline) -> Entry | None:
        content = entries.read_small(self._backend, path, deadline)
        return entries.parse(content, path)

    def _has_all_blobs(self, entry: Entry, deadline: Deadline, *, verify: bool) -> bool:
        has_blob = self._has_intact_blob if verify else self.has_file
        return all(has_blob(file, deadline) for file in entry.result.files)

    def _has_intact_blob(self, file: StoredFile, deadline: Deadline) -> bool:
        """Read the file's whole blob, and return whether it has the right hash."""
        try:
            with closing(self._backend.read(layout.blob_path(file.sha256), deadline)) as chunks:
                for _chunk in _verified_chunks(chunks, file):
                    pass
        except (Missing, _ContentMismatch):
            return False
        return True

    def _upload(self, file: StoredFile, source: Path, deadline: Deadline) -> None:
        if file.in_store and not source.exists():
            # The store had the only copy.
            raise self._lost_file_error(file, "is missing from, or damaged in, the store")
        chunks = _verified_chunks(_read_local_file(source), file)
        try:
            self._backend.write(layout.blob_path(file.sha256), chunks, file.size, deadline)
        except _ContentMismatch:
            raise NodeFault(f"{source} changed before it was stored") from None

    def _lost_file_error(self, file: StoredFile, problem: str) -> ServiceFault:
        short_hash = file.sha256[:_SHOWN_HASH_DIGITS]
        return ServiceFault(
            f"{file.path} (SHA-256 {short_hash}) {problem} {self.location}",
            hint="Run the stage that makes it again.",
        )


def _require_valid_file(file: StoredFile) -> None:
    if not entries.is_valid_file(file):
        raise UsageError(f"{file.path!r} is not a file for the store: it needs a relative path and a SHA-256")


def _verified_chunks(chunks: Iterable[bytes], file: StoredFile) -> Iterator[bytes]:
    """Pass the chunks on, and raise _ContentMismatch as soon as it is clear that they are not the file's."""
    digest = hashlib.sha256()
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > file.size:
            raise _ContentMismatch
        digest.update(chunk)
        yield chunk
    if size != file.size or digest.hexdigest() != file.sha256:
        raise _ContentMismatch


def _read_local_file(path: Path) -> Iterator[bytes]:
    try:
        yield from files.chunks(path)
    except OSError as error:
        # The backend would blame the store for an OSError, but this one comes from this machine's disk.
        raise fault_class_for(error)(f"cannot read {path}: {error.strerror}") from error
