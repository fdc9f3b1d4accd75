"""The whole state of one suite, and the files that hold it.

`InRelease` names every other file of the state by its hash, and none of those is ever changed. So replacing
`InRelease` takes clients and other publishers from one whole state to the next.
"""

import gzip
import hashlib
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from email.utils import format_datetime

from ci_lib.apt.entries import Entry, format_fields, parse_fields
from ci_lib.errors import ConfigurationFault
from ci_lib.results.base import Record

FORMAT = 1
# The path in the suite's folder of the one index that is ci-lib's own.
_LEDGER = "ci-lib/ledger.json"
_ANY_ARCHITECTURE = "all"
# apt tells its user that a repository does not support the machine unless it has an index for that.
_USUAL_ARCHITECTURE = "amd64"
_NEVER = datetime.fromtimestamp(0, timezone.utc)


class _Ledger(Record):
    """What a publisher must know of a suite, and apt need not."""

    format: int = FORMAT
    # With the date in it, no ledger has the hash of an earlier one, which another publisher may be removing.
    date: datetime
    retired: dict[str, datetime] = {}
    signed_by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Suite:
    name: str
    date: datetime = _NEVER
    # The entries of each component.
    components: Mapping[str, tuple[Entry, ...]] = field(default_factory=dict)
    # The files that earlier states had, by their paths in the repository, each with the time at which it left.
    retired: Mapping[str, datetime] = field(default_factory=dict)
    # The fingerprints of the keys that have signed it.
    signed_by: tuple[str, ...] = ()

    @property
    def folder(self) -> str:
        return f"dists/{self.name}"

    @property
    def pool(self) -> str:
        """The folder of its debs. No other suite shares them, so it alone decides when they go."""
        return f"pool/{self.name}"

    @property
    def architectures(self) -> list[str]:
        architectures = {entry.architecture for entries in self.components.values() for entry in entries}
        return sorted(architectures | {_USUAL_ARCHITECTURE})

    def path_by_hash(self, index: str, sha256: str) -> str:
        """Return where an index of the suite lies under the name of its content."""
        return f"{self.folder}/{posixpath.dirname(index)}/by-hash/SHA256/{sha256}"


def package_indexes(suite: Suite) -> dict[str, bytes]:
    """Return the indexes that apt reads, by their paths in the suite's folder."""
    indexes = {}
    for component, entries in sorted(suite.components.items()):
        ordered_entries = sorted(entries, key=lambda entry: (entry.package, entry.version, entry.architecture))
        for architecture in suite.architectures:
            listed = [entry for entry in ordered_entries if entry.architecture in (architecture, _ANY_ARCHITECTURE)]
            content = "\n".join(format_fields(entry.fields) for entry in listed).encode()
            path = f"{component}/binary-{architecture}/Packages"
            indexes[path] = content
            indexes[f"{path}.gz"] = gzip.compress(content, mtime=0)
    return indexes


def ledger_index(suite: Suite) -> dict[str, bytes]:
    ledger = _Ledger(date=suite.date, retired=dict(suite.retired), signed_by=suite.signed_by)
    return {_LEDGER: ledger.model_dump_json(indent=2).encode()}


def release_text(suite: Suite, indexes: Mapping[str, bytes]) -> bytes:
    """Return the text that is signed to make `InRelease`. It has no `Origin`, a change of which would stop apt."""
    lines = [f"\n {hash_of(content)} {len(content)} {path}" for path, content in indexes.items()]
    fields = {
        "Suite": suite.name,
        "Codename": suite.name,
        "Date": format_datetime(suite.date, usegmt=True),
        "Components": " ".join(sorted(suite.components)),
        "Architectures": " ".join(suite.architectures),
        "Acquire-By-Hash": "yes",
        "SHA256": "".join(lines),
    }
    return format_fields(fields).encode()


def hash_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def index_hashes(release: bytes) -> dict[str, str]:
    """Return the hash of each index that the text of `InRelease` lists, by its path in the suite's folder."""
    listing = parse_fields(release.decode(errors="replace")).get("SHA256", "")
    rows = [line.split() for line in listing.strip().splitlines()]
    return {row[-1]: row[0] for row in rows}


def read_suite(name: str, hashes: Mapping[str, str], read_index: Callable[[str], bytes]) -> Suite:
    """Return the state whose indexes have these hashes. `read_index` gets an index's path in the suite's folder."""
    if _LEDGER not in hashes:
        raise ConfigurationFault(
            f"the suite {name} was not made by ci-lib, which would lose what that has put there",
            hint="Publish to a suite of its own.",
        )
    ledger = _Ledger.model_validate_json(read_index(_LEDGER))
    if ledger.format > FORMAT:
        raise ConfigurationFault(f"the suite {name} has format {ledger.format}, which needs a later ci-lib")

    entries_by_path: dict[str, dict[str, Entry]] = {}
    for index in hashes:
        if index.endswith("/Packages.gz"):
            entries = entries_by_path.setdefault(index.partition("/")[0], {})
            for paragraph in filter(None, gzip.decompress(read_index(index)).decode().split("\n\n")):
                entry = Entry(parse_fields(paragraph))
                # A deb for any architecture is in the index of each.
                entries[entry.path] = entry
    components = {component: tuple(entries.values()) for component, entries in entries_by_path.items()}
    return Suite(name, ledger.date, components, ledger.retired, ledger.signed_by)
