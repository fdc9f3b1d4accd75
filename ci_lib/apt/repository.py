"""Reads the state of a suite from its storage, and moves it on to the next in one step."""

import re
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property

from ci_lib.apt.entries import Entry
from ci_lib.apt.signing import Signer
from ci_lib.apt.suite import Suite, hash_of, index_hashes, ledger_index, package_indexes, read_suite, release_text
from ci_lib.errors import ConfigurationFault, ServiceFault
from ci_lib.results.publication import PROVENANCE_SUFFIX
from ci_lib.results.run import now
from ci_lib.store.backend import Backend, Item, Missing
from ci_lib.system.cancellation import Deadline

PUBLIC_KEYS = "key.asc"
_CHANGE_OF_KEY_HINT = "To change keys, publish once with both the old and the new key in the file."
_DIGITS_OF_UPLOAD = 12
_UPLOAD = re.compile(rf"pool/[^/]+/[^/]+/[0-9a-f]{{{_DIGITS_OF_UPLOAD}}}/[^/]+")
_SECOND = timedelta(seconds=1)
# A client reads the indexes a moment after `InRelease`, however soon the configuration wants old debs gone.
_SHORTEST_GRACE_OF_INDEX = timedelta(hours=1)
# A file that no state names may belong to a publisher that is still at work. After this long, it is a killed one's.
_LONGEST_PUBLICATION = timedelta(hours=24)


class Overtaken(Exception):
    """Another publisher has changed the suite since it was read."""


@dataclass(frozen=True)
class Snapshot:
    """A suite as it was read."""

    suite: Suite
    # Its `InRelease`, which a new suite lacks, and the hashes of the indexes that this lists.
    in_release: Item | None = None
    hashes: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def paths(self) -> set[str]:
        """The files that it consists of, but for `InRelease`."""
        index_paths = {self.suite.path_by_hash(index, sha256) for index, sha256 in self.hashes.items()}
        entries = [entry for entries in self.suite.components.values() for entry in entries]
        return index_paths | paths_of(entries)


def new_upload_folder(suite: str, component: str) -> str:
    """Return an unused folder for a deb. So no publisher can replace or remove one that another is about to list."""
    return f"{Suite(suite).pool}/{component}/{uuid.uuid4().hex[:_DIGITS_OF_UPLOAD]}"


def paths_of(entries: Iterable[Entry]) -> set[str]:
    """Return the paths of some debs and of their provenance."""
    return {entry.path + suffix for entry in entries for suffix in ("", PROVENANCE_SUFFIX)}


@dataclass(frozen=True)
class Repository:
    backend: Backend
    signer: Signer
    deadline: Deadline

    def read(self, name: str) -> Snapshot:
        """Return the suite's state. It is believed only if it is signed, since the next state will vouch for it."""
        empty_suite = Suite(name)
        # The version comes first. If the file changes before it is read, writing the next state is refused.
        in_release = self.backend.stat(_in_release_of(empty_suite), self.deadline)
        if in_release is None:
            self._require_unused(empty_suite)
            self._require_known_key()
            return Snapshot(empty_suite)

        release = self.signer.verified_text(self.read_file(in_release.name) or b"")
        if release is None:
            raise ConfigurationFault(
                f"{self.backend.location}/{in_release.name} is signed with another key, or has been altered",
                hint=_CHANGE_OF_KEY_HINT,
            )
        hashes = index_hashes(release)

        def read_index(index: str) -> bytes:
            return self._read_index(empty_suite.path_by_hash(index, hashes[index]), hashes[index], in_release)

        return Snapshot(read_suite(name, hashes, read_index), in_release, hashes)

    def _require_unused(self, suite: Suite) -> None:
        """Refuse to start a suite afresh that has had packages. The plain indexes come after the first `InRelease`."""
        names = [item.name for item in self.backend.items(f"{suite.folder}/", self.deadline)]
        if not any(name.endswith(("/Packages", "/Packages.gz", "/Release")) for name in names):
            return
        if self.backend.stat(_in_release_of(suite), self.deadline):
            raise Overtaken
        raise ConfigurationFault(
            f"{self.backend.location}/{suite.folder} has indexes, but no InRelease",
            hint="Restore that file from a backup, or publish to another suite.",
        )

    def _require_known_key(self) -> None:
        public_keys = self.read_file(PUBLIC_KEYS)
        if public_keys and not self.signer.shares_key_with(public_keys):
            raise ConfigurationFault(
                f"{self.backend.location} is signed with another key, which its users trust", hint=_CHANGE_OF_KEY_HINT
            )

    def _read_index(self, path: str, sha256: str, in_release: Item) -> bytes:
        content = self.read_file(path)
        if content is not None and hash_of(content) == sha256:
            return content
        if self.has_changed(in_release):
            raise Overtaken
        raise ConfigurationFault(
            f"{self.backend.location}/{path} is missing or has been altered", hint="Restore it from a backup."
        )

    def has_changed(self, in_release: Item) -> bool:
        current = self.backend.stat(in_release.name, self.deadline)
        return current is None or current.version != in_release.version

    def needs_upkeep(self, suite: Suite, grace: timedelta) -> bool:
        """Return whether the suite needs a new state for the same debs: for other keys, or to let old debs go."""
        debs_left_at = [left for path, left in suite.retired.items() if path.startswith(suite.pool)]
        has_expired_debs = any(left + grace <= now() for left in debs_left_at)
        return has_expired_debs or suite.signed_by != self.signer.fingerprints

    def commit(self, old: Snapshot, components: Mapping[str, tuple[Entry, ...]], grace: timedelta) -> Snapshot:
        """Make these the suite's entries, whose debs must be in place. Return the new state, or raise Overtaken."""
        self._wait_for_next_second(old)
        # apt keeps its old lists if the date goes back, as it would after a publisher whose clock is ahead.
        date = max(now().replace(microsecond=0), old.suite.date + _SECOND)
        suite = replace(old.suite, date=date, components=components, signed_by=self.signer.fingerprints)
        indexes = package_indexes(suite)

        current_paths = Snapshot(suite, hashes=_hashes_of(indexes)).paths
        retired = {path: left for path, left in old.suite.retired.items() if left + _grace_of(path, grace) > date}
        retired |= dict.fromkeys(sorted(old.paths), date)
        suite = replace(suite, retired={path: left for path, left in retired.items() if path not in current_paths})
        indexes |= ledger_index(suite)

        hashes = _hashes_of(indexes)
        for index, content in indexes.items():
            if old.hashes.get(index) != hashes[index]:
                self.write_file(suite.path_by_hash(index, hashes[index]), content)
        self._replace_in_release(old, self.signer.sign(release_text(suite, indexes)))
        return Snapshot(suite, hashes=hashes)

    def _wait_for_next_second(self, old: Snapshot) -> None:
        """A web server dates files by the second, and would tell a client that it has the new `InRelease` already."""
        if old.in_release is None:
            return
        # If the storage's clock is ahead of this machine's, a second is still enough.
        until = min(int(old.in_release.modified), time.time()) + 1
        while time.time() < until:
            self.deadline.sleep_briefly()

    def _replace_in_release(self, old: Snapshot, content: bytes) -> None:
        probe = f"{old.suite.folder}/.probe"
        if self.backend.write_if_unchanged(probe, b"", '"no-such-version"', self.deadline):
            self.backend.delete(probe, self.deadline)
            raise ConfigurationFault(
                f"the server of {self.backend.location} ignores conditions on writes, so publishers could lose "
                "each other's packages",
                hint="Use a server that knows If-Match for uploads, or a folder.",
            )
        version = old.in_release.version if old.in_release else None
        if not self.backend.write_if_unchanged(_in_release_of(old.suite), content, version, self.deadline):
            raise Overtaken

    def remove_expired_files(self, old: Snapshot, new: Snapshot) -> None:
        """Remove what has had its grace, and what killed publishers have left. No later state can name those."""
        wanted_paths = new.paths | new.suite.retired.keys()
        expired_paths = old.suite.retired.keys() - wanted_paths
        for item in self._unchanging_files(new.suite):
            age = timedelta(seconds=time.time() - item.modified)
            if item.name not in wanted_paths and age > _LONGEST_PUBLICATION:
                expired_paths.add(item.name)
        self.remove_files(expired_paths)

    def _unchanging_files(self, suite: Suite) -> list[Item]:
        indexes = [item for item in self.backend.items(f"{suite.folder}/", self.deadline) if "/by-hash/" in item.name]
        # Another tool may keep its debs in the same folder of the pool.
        debs = [item for item in self.backend.items(f"{suite.pool}/", self.deadline) if _UPLOAD.fullmatch(item.name)]
        return indexes + debs

    def write_plain_indexes(self, name: str) -> None:
        """Put the indexes under their plain names too, for other tools than apt."""
        is_current = False
        while not is_current:
            try:
                snapshot = self.read(name)
            except Overtaken:
                continue
            if snapshot.in_release is None:
                raise ServiceFault(f"the suite {name} has vanished from {self.backend.location}")
            for index, content in package_indexes(snapshot.suite).items():
                self.update_file(f"{snapshot.suite.folder}/{index}", content)
            # Another publisher's newer files may just have been overwritten.
            is_current = not self.has_changed(snapshot.in_release)

    def read_file(self, path: str) -> bytes | None:
        try:
            with closing(self.backend.read(path, self.deadline)) as chunks:
                return b"".join(chunks)
        except Missing:
            return None

    def write_file(self, path: str, content: bytes) -> None:
        self.backend.write(path, [content], len(content), self.deadline)

    def update_file(self, path: str, content: bytes) -> None:
        if self.read_file(path) != content:
            self.write_file(path, content)

    def remove_files(self, paths: Iterable[str]) -> None:
        for path in sorted(paths):
            self.backend.delete(path, self.deadline)


def _grace_of(path: str, grace: timedelta) -> timedelta:
    if path.startswith("dists/"):
        return max(grace, _SHORTEST_GRACE_OF_INDEX)
    return grace


def _in_release_of(suite: Suite) -> str:
    return f"{suite.folder}/InRelease"


def _hashes_of(indexes: Mapping[str, bytes]) -> dict[str, str]:
    return {index: hash_of(content) for index, content in indexes.items()}
