"""Entries, and the files that they name."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from ci_lib.errors import NodeFault, ServiceFault, UsageError
from ci_lib.results.run import StoredFile
from ci_lib.store import entries, inventory, layout, pins, pruning
from ci_lib.store.backend import Backend, Missing
from ci_lib.store.model import Entry, Listing, Pruned
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline


class _Mismatch(Exception):
    """The bytes are not those that the hash names."""


class Store:
    """Safe for any number of threads, processes and machines at once."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.location = backend.location
        self.shared = backend.shared

    def save(self, entry: Entry, folder: Path, deadline: Deadline) -> None:
        """Store the entry's files, which are in `folder`, and then the entry. They stay pinned for its run."""
        for file in entry.result.files:
            _require_sound(file)
        pins.pin(self._backend, entry.run, entry, deadline)
        for file in entry.result.files:
            if not self._holds(file, deadline, verify=True):
                self._upload(file, folder / file.path, deadline)
        data = entry.model_dump_json().encode()
        self._backend.write(layout.place_of(entry), [data], len(data), deadline)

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
        """The sound entry of the first scope that has one. Without `verify`, only its files' sizes are checked.

        Without `pin_for`, a run's id, nothing is written.
        """
        for scope in scopes:
            place = layout.entry_path(layout.entry_folder(pipeline, stage, scope), key)
            entry = self._read(place, deadline)
            if entry is None or not entry.result.status.succeeded:
                continue
            if pin_for is not None:
                pins.pin(self._backend, pin_for, entry, deadline)
            if all(self._holds(file, deadline, verify=verify) for file in entry.result.files):
                if pin_for is not None:
                    self._backend.write(layout.used(place), (), 0, deadline)
                return entry
        return None

    def latest(
        self, pipeline: str, stage: str, scopes: Sequence[str], deadline: Deadline | None = None
    ) -> Entry | None:
        """The stage's most recent entry with a key, in any of the scopes. Its files are not checked."""
        deadline = deadline or Deadline()
        items = [
            item for s in scopes for item in pins.ours(self._backend, layout.entry_folder(pipeline, stage, s), deadline)
        ]
        found: list[Entry] = []
        oldest = float("-inf")
        for item in sorted(items, key=lambda item: -item.modified):
            if item.modified < oldest:
                break
            if entry := self._read(item.name, deadline):
                found.append(entry)
                oldest = item.modified  # S3 counts in seconds, so there may be more of this age
        return max(found, key=lambda entry: entry.created.timestamp(), default=None)

    def fetch(self, file: StoredFile, target: Path, deadline: Deadline) -> None:
        """`target` is replaced by the whole, checked file, or not at all."""
        _require_sound(file)
        try:
            with (
                files.replacing(target) as copy,
                closing(self._backend.read(layout.blob(file.sha256), deadline)) as blob,
            ):
                for chunk in _checked(blob, file):
                    copy.write(chunk)
        except (Missing, _Mismatch) as error:
            raise self._lost(file, "missing from" if isinstance(error, Missing) else "damaged in") from None

    def release(self, run_id: str, deadline: Deadline | None = None) -> None:
        """Drop the run's pins."""
        pins.release(self._backend, run_id, deadline or Deadline())

    def listing(self, deadline: Deadline) -> Listing:
        return inventory.listing(self._backend, deadline)

    def prune(
        self, deadline: Deadline, *, older_than: float | None = None, max_size: int | None = None, dry_run: bool = False
    ) -> Pruned:
        """Remove what nothing needs, entries unused for `older_than` seconds, and more until `max_size` bytes fit."""
        return pruning.prune(self._backend, deadline, older_than=older_than, max_size=max_size, dry_run=dry_run)

    def _read(self, place: str, deadline: Deadline) -> Entry | None:
        return entries.parse(entries.read_small(self._backend, place, deadline), place)

    def _holds(self, file: StoredFile, deadline: Deadline, *, verify: bool) -> bool:
        name = layout.blob(file.sha256)
        if not verify:
            item = self._backend.stat(name, deadline)
            return item is not None and item.size == file.size
        try:
            with closing(self._backend.read(name, deadline)) as blob:
                for _ in _checked(blob, file):
                    pass
        except (Missing, _Mismatch):
            return False
        return True

    def _upload(self, file: StoredFile, source: Path, deadline: Deadline) -> None:
        if file.in_store and not source.exists():
            raise self._lost(file, "missing from, or damaged in,")
        try:
            self._backend.write(layout.blob(file.sha256), _checked(_own_chunks(source), file), file.size, deadline)
        except _Mismatch:
            raise NodeFault(f"{source} changed before it was stored") from None

    def _lost(self, file: StoredFile, how: str) -> ServiceFault:
        return ServiceFault(
            f"{file.path} (SHA-256 {file.sha256[:12]}) is {how} the store {self.location}. "
            "Run the stage that makes it again."
        )


def _require_sound(file: StoredFile) -> None:
    if not entries.is_sound(file):
        raise UsageError(f"{file.path!r} is not a file for the store: it needs a relative path and a SHA-256")


def _checked(chunks: Iterable[bytes], file: StoredFile) -> Iterator[bytes]:
    digest, size = hashlib.sha256(), 0
    for chunk in chunks:
        size += len(chunk)
        if size > file.size:
            raise _Mismatch
        digest.update(chunk)
        yield chunk
    if (size, digest.hexdigest()) != (file.size, file.sha256):
        raise _Mismatch


def _own_chunks(path: Path) -> Iterator[bytes]:
    """The store is not to blame for this machine's disk."""
    try:
        yield from files.chunks(path)
    except OSError as error:
        raise NodeFault(f"cannot read {path}: {error.strerror}") from error
