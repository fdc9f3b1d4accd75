"""Adds debs to a repository. `publish` lists the steps in order.

Publishers take no turns. Each uploads its debs under new names, and then tries to replace the `InRelease` that it has
read. One that finds it replaced reads it again. So a publisher that is killed blocks nobody, and breaks nothing.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from ci_lib.apt import merging
from ci_lib.apt.entries import GPU_ARCHITECTURES, PROVENANCE_HASH, Entry, read_control
from ci_lib.apt.repository import PUBLIC_KEYS, Overtaken, Repository, Snapshot, new_upload_folder, paths_of
from ci_lib.apt.signing import Signer
from ci_lib.apt.sources import sources_name, sources_text, url_of
from ci_lib.apt.suite import hash_of
from ci_lib.config.fields import seconds_in
from ci_lib.config.publishing import Apt
from ci_lib.config.services import APT_LOGIN
from ci_lib.errors import ServiceFault, StageFailed
from ci_lib.results.publication import PROVENANCE_SUFFIX, DebOutcome, Publication, PublishedDeb
from ci_lib.store.backend import Purpose
from ci_lib.store.factory import locate, open_backend
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline

REPOSITORY = Purpose("repository", "publish.apt", APT_LOGIN, is_durable=True)

_MOST_ATTEMPTS = 100
# Every file takes its permissions from the top folder, and a web server must be able to read them.
_NEW_FOLDER_MODE = 0o755
# S3 reads a plus in an address as a space, and not every client escapes it.
_UNSAFE_IN_PATH = re.compile(r"[^A-Za-z0-9._~-]")


@dataclass(frozen=True)
class Offer:
    """A deb that is to be published."""

    path: Path
    sha256: str
    # The GPU architectures that it was built for, as far as they are known.
    gpu_architectures: frozenset[str]
    # Makes its provenance, given its file's name in the repository.
    provenance: Callable[[str], bytes]


@dataclass
class _Upload:
    """An offered deb, with the entry that it gets if it is added."""

    source: Path
    entry: Entry
    provenance: bytes
    is_done: bool = False


def publish(
    offers: Sequence[Offer], config: Apt, signer: Signer, note: Callable[[str], None], deadline: Deadline
) -> Publication:
    """Add all of the debs to the configured component, or none. `note` is told of each step that may take long."""
    uploads = _prepare(offers, config)
    place = locate(config, REPOSITORY)
    if isinstance(place, Path) and not place.exists():
        note(f"starting a new repository in {place}")
        place.mkdir(parents=True, exist_ok=True)
        place.chmod(_NEW_FOLDER_MODE)
    repository = Repository(open_backend(place, REPOSITORY), signer, deadline)

    publisher = _Publisher(repository, config, uploads, note)
    old, new = publisher.commit()
    if new is not old:
        # Whatever goes wrong from here on, the log must not suggest that nothing has happened.
        note(f"the suite {config.suite} has its new index, which users see from now on")

    url = (config.public_url or url_of(place)).rstrip("/")
    repository.update_file(PUBLIC_KEYS, signer.public_keys)
    # One signature covers all components, so the users of each must learn of a new key.
    for component in new.suite.components:
        sources = sources_text(url, config.suite, component, signer.public_keys)
        repository.update_file(sources_name(config.suite, component), sources)
    repository.write_plain_indexes(config.suite)
    repository.remove_expired_files(old, new)

    return Publication(
        url=url,
        suite=config.suite,
        component=config.component,
        sources_file=sources_name(config.suite, config.component),
        debs=tuple(publisher.outcome_of(upload, new) for upload in uploads),
        pruned=tuple(entry.title for entry in publisher.entries_in(old) if entry.path not in new.paths),
    )


def _prepare(offers: Sequence[Offer], config: Apt) -> list[_Upload]:
    uploads = [_upload_for(offer, config) for offer in offers]
    merging.require_distinct([upload.entry for upload in uploads])
    # The cells of a matrix may each make the same deb, as of headers.
    return list({upload.entry.sha256: upload for upload in uploads}.values())


def _upload_for(offer: Offer, config: Apt) -> _Upload:
    control = read_control(offer.path)
    version_without_epoch = control.version.text.split(":", 1)[-1]
    name = _UNSAFE_IN_PATH.sub("-", f"{control.package}_{version_without_epoch}_{control.architecture}.deb")
    provenance = offer.provenance(name)
    fields = {
        "Filename": f"{new_upload_folder(config.suite, config.component)}/{name}",
        "Size": str(offer.path.stat().st_size),
        "SHA256": offer.sha256,
        # Through this, the repository's signature covers the provenance.
        PROVENANCE_HASH: hash_of(provenance),
    }
    if offer.gpu_architectures:
        fields[GPU_ARCHITECTURES] = " ".join(sorted(offer.gpu_architectures))
    return _Upload(offer.path, control.with_fields(fields), provenance)


@dataclass
class _Publisher:
    repository: Repository
    config: Apt
    uploads: Sequence[_Upload]
    note: Callable[[str], None]

    def commit(self) -> tuple[Snapshot, Snapshot]:
        """Bring the debs into the suite. Return its states before and after."""
        for _ in range(_MOST_ATTEMPTS):
            with suppress(Overtaken):
                return self._try_to_commit()
            self.note("another publisher has changed the suite meanwhile, so it is read again")
        raise ServiceFault(f"other publishers changed the suite {self.config.suite} first, {_MOST_ATTEMPTS} times")

    def _try_to_commit(self) -> tuple[Snapshot, Snapshot]:
        old = self.repository.read(self.config.suite)
        try:
            entries = self._upload_new_debs(old)
        except (StageFailed, ServiceFault):
            # On a full disk, each further try would otherwise leave another copy.
            with suppress(ServiceFault):
                self._remove_unlisted_uploads(old)
            raise

        new = old
        grace = timedelta(seconds=seconds_in(self.config.grace))
        if entries != self.entries_in(old) or self.repository.needs_upkeep(old.suite, grace):
            new = self.repository.commit(old, {**old.suite.components, self.config.component: entries}, grace)
        self._remove_unlisted_uploads(new)
        return old, new

    def _upload_new_debs(self, old: Snapshot) -> tuple[Entry, ...]:
        """Return the component's next entries, once their debs are in place."""
        published = self.entries_in(old)
        found = [(upload, merging.find_published(upload.entry, published)) for upload in self.uploads]
        new_entries = [upload.entry for upload, entry in found if entry is None]
        entries = merging.newest([*published, *new_entries], self.config.keep)

        for upload, entry in found:
            if entry is not None:
                self._restore_if_lost(upload.source, entry)
            elif upload.entry in entries and not upload.is_done:
                self._upload(upload)
        return entries

    def entries_in(self, snapshot: Snapshot) -> tuple[Entry, ...]:
        return snapshot.suite.components.get(self.config.component, ())

    def outcome_of(self, upload: _Upload, snapshot: Snapshot) -> PublishedDeb:
        entry = upload.entry
        path = next((listed.path for listed in self.entries_in(snapshot) if listed.sha256 == entry.sha256), None)
        outcome: DebOutcome = "present"
        if path is None:
            outcome = "too-old"
        elif path == entry.path:
            outcome = "added"
        return PublishedDeb(
            package=entry.package,
            version=entry.version.text,
            architecture=entry.architecture,
            sha256=entry.sha256,
            outcome=outcome,
            path=path,
        )

    def _upload(self, upload: _Upload) -> None:
        self._write_deb(upload.source, upload.entry)
        upload.is_done = True
        self.repository.write_file(upload.entry.path + PROVENANCE_SUFFIX, upload.provenance)

    def _restore_if_lost(self, source: Path, entry: Entry) -> None:
        item = self.repository.backend.stat(entry.path, self.repository.deadline)
        if item is None or item.size != entry.size:
            self._write_deb(source, entry)

    def _write_deb(self, source: Path, entry: Entry) -> None:
        self.note(f"uploading {entry.title}")
        self.repository.backend.write(entry.path, files.chunks(source), entry.size, self.repository.deadline)

    def _remove_unlisted_uploads(self, snapshot: Snapshot) -> None:
        """Remove the uploads that the suite does not list, as when another publisher's have made them needless."""
        uploaded_paths = paths_of(upload.entry for upload in self.uploads if upload.is_done)
        self.repository.remove_files(uploaded_paths - snapshot.paths - snapshot.suite.retired.keys())
