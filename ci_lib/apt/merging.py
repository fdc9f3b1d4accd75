"""Decides, without I/O, what a component holds once some debs have been offered to it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ci_lib.apt.entries import Entry
from ci_lib.errors import StageFailed
from ci_lib.system.debian_versions import DebianVersion

_OWN_COMPONENT_HINT = "Give each GPU architecture a component of its own, as with `component: ${ARCH}`."


def require_distinct(offered: Sequence[Entry]) -> None:
    """Refuse two different debs of one package in one publication. apt would only ever install one of them."""
    for position, entry in enumerate(offered):
        for other in _rivals_of(entry, offered[:position]):
            _require_same_gpu(entry, other)
            if other.sha256 != entry.sha256:
                raise StageFailed(
                    f"two different debs of the package {entry.package} are to be published in one component",
                    hint=f"Fetch only one of them, or give them different names. {_OWN_COMPONENT_HINT}",
                )


def find_published(entry: Entry, published: Iterable[Entry]) -> Entry | None:
    """Return the published entry of this very deb, if there is one. Fail if the deb conflicts with another."""
    rivals = _rivals_of(entry, published)
    for rival in rivals:
        if rival.sha256 == entry.sha256:
            return rival
    if rivals:
        _require_same_gpu(entry, max(rivals, key=lambda rival: rival.version))
    if any(rival.version == entry.version for rival in rivals):
        raise StageFailed(
            f"{entry.title} is published already, with other bytes",
            hint="Users may have those, so they are never replaced. Give this build a new version.",
        )
    return None


def _rivals_of(entry: Entry, others: Iterable[Entry]) -> list[Entry]:
    """Return the entries that apt takes for versions of the same package."""
    namesakes = [other for other in others if other.package == entry.package]
    return [
        other
        for other in namesakes
        if other.architecture == entry.architecture or "all" in (other.architecture, entry.architecture)
    ]


def _require_same_gpu(entry: Entry, other: Entry) -> None:
    """Refuse what apt would take for an upgrade, although it runs on none of the GPUs that the other deb does."""
    own_gpus = entry.gpu_architectures
    other_gpus = other.gpu_architectures
    if own_gpus and other_gpus and own_gpus.isdisjoint(other_gpus) and entry.sha256 != other.sha256:
        raise StageFailed(
            f"{entry.title} is built for {', '.join(sorted(own_gpus))}, but {other.title} in the same component "
            f"for {', '.join(sorted(other_gpus))}, and apt cannot tell them apart",
            hint=_OWN_COMPONENT_HINT,
        )


def newest(entries: Sequence[Entry], count: int | None) -> tuple[Entry, ...]:
    """Return the highest `count` versions of each package, and the exact versions of others that those depend on."""
    if count is None:
        return tuple(entries)
    by_package: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    by_version: dict[tuple[str, DebianVersion], list[Entry]] = defaultdict(list)
    for entry in entries:
        by_package[entry.package, entry.architecture].append(entry)
        by_version[entry.package, entry.version].append(entry)

    pending = []
    for versions in by_package.values():
        pending += sorted(versions, key=lambda entry: entry.version)[-count:]
    kept_paths = set()
    while pending:
        entry = pending.pop()
        if entry.path not in kept_paths:
            kept_paths.add(entry.path)
            for dependency in entry.exact_dependencies():
                pending += by_version.get(dependency, ())
    return tuple(entry for entry in entries if entry.path in kept_paths)
