"""One digest of the source files that count for a stage."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ci_lib.cache.listing import LINK_MODE, SUBMODULE_MODE, Lister, digest_of, in_order_of_git, path_of
from ci_lib.cache.selection import Selection, negations
from ci_lib.config.caching import Cache
from ci_lib.config.root_paths import Root
from ci_lib.errors import StageFailed
from ci_lib.plan.model import Job
from ci_lib.plan.project import WHOLE_CHECKOUT, Project
from ci_lib.system import globs
from ci_lib.system.cancellation import Deadline
from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import Repository
from ci_lib.workspace.git_index import Index
from ci_lib.workspace.snapshot import source_files


@dataclass
class Sources:
    """A project's files in a checkout. The cells of a matrix ask about the same ones, so each listing is remembered."""

    # The top of the checkout.
    root: Path
    deadline: Deadline
    project: Project = WHOLE_CHECKOUT
    # Whether `root` is a run's snapshot, and not a checkout.
    is_snapshot: bool = False
    _listings: dict[tuple[object, ...], list[str]] = field(default_factory=dict, init=False)

    def seen_by(self, job: Job) -> "Sources":
        return self if job.stage.checkout else _NoSources(Path(os.devnull), self.deadline)

    def digest(self, cache: Cache, leaving_out: Collection[str] = (), more_paths: Sequence[str] = ()) -> str:
        """Return the digest of the files that match `cache.paths` or `more_paths`, and do not match `cache.ignore`."""
        entries = self._entries(cache, more_paths=more_paths if cache.paths else ())
        endings = tuple(f"\t{path}" for path in leaving_out)
        return digest_of(entry for entry in entries if not entry.endswith(endings))

    def first_release_digest(self, cache: Cache) -> str:
        """Return the digest as release 0.1 made it, unless that overlooked a file or an edit.

        There, a `!` in `cache.paths` took no file out of a folder that an earlier glob had matched.
        """
        return digest_of(self._entries(cache, negates_as_git_does=bool(negations(cache.paths))))

    @cached_property
    def description(self) -> str | None:
        """The latest tag, and how many commits have followed it."""
        described = Repository(self.root, self.deadline).try_run("describe", "--tags", "--long")
        # The hash at its end is left out, since each agent makes a pull request's merge anew.
        return described.rpartition("-")[0] if described else None

    @cached_property
    def tags(self) -> str | None:
        """The tags of the commit itself."""
        return Repository(self.root, self.deadline).try_run(
            "for-each-ref", "--points-at=HEAD", "--format=%(refname)", "refs/tags"
        )

    @cached_property
    def names(self) -> list[str]:
        """The names of all source files, with those of nested repositories."""
        names = _names_at_any_depth(Repository(self.root, self.deadline), self.project.cone)
        return list(self.project.own_paths(list(names)))

    def _entries(self, cache: Cache, *, more_paths: Sequence[str] = (), negates_as_git_does: bool = False) -> list[str]:
        # The stage's own globs come last, so that one with a `!` has the last word.
        paths = (*more_paths, *cache.paths)
        settings = (paths, tuple(cache.ignore), negates_as_git_does)
        if settings not in self._listings:
            repository = Repository(self.root, self.deadline)
            lister = Lister(self.is_snapshot, negates_as_git_does)
            entries = lister.list_entries(repository, Selection(paths, cache.ignore), self.project.cone)
            if not self.project.is_whole_checkout:
                entries = [entry for entry in entries if self.project.depends_on(path_of(entry))]
            self._require_matches(cache.paths, entries)
            if cache.paths:
                entries = _with_targets_of_links(lister, repository, entries, cache.ignore, self.project.cone)
            self._listings[settings] = entries
        return self._listings[settings]

    def _require_matches(self, paths: Sequence[str], entries: Sequence[str]) -> None:
        for pattern in paths:
            if (
                pattern.startswith("!")
                or _matches_any(pattern, entries)
                or self._matches_in_submodule(pattern, entries)
            ):
                continue
            written_pattern = Root(self.project.root).as_written(pattern)
            raise StageFailed(
                f"no file matches cache.paths' {written_pattern}, so no change there would ever count",
                hint="Correct the pattern, or remove it.",
            )

    def _matches_in_submodule(self, pattern: str, entries: Sequence[str]) -> bool:
        folders = tuple(f"{path_of(entry)}/" for entry in entries if entry.startswith(f"H {SUBMODULE_MODE}"))
        matches = globs.matcher([pattern])
        return any(matches(name) for name in self.names if name.startswith(folders))


class _NoSources(Sources):
    """What a stage with `checkout: false` has."""

    description = None
    tags = None

    @cached_property
    def names(self) -> list[str]:
        return []

    def _entries(self, cache: Cache, *, more_paths: Sequence[str] = (), negates_as_git_does: bool = False) -> list[str]:
        return []


def _names_at_any_depth(repository: Repository, cone: Cone = WHOLE) -> Iterator[str]:
    submodules = Index.of(repository, cone).submodule_commits() if repository.exists else {}
    for name in source_files(repository, cone=cone):
        if name not in submodules and not name.endswith("/"):
            yield name
            continue
        nested = repository.nested(name)
        if nested.exists and not nested.root.is_symlink():
            yield from (os.path.join(name, inner_name) for inner_name in _names_at_any_depth(nested))


def _matches_any(pattern: str, entries: Sequence[str]) -> bool:
    """Return whether the pattern matches the path of an entry, or leads into a submodule."""
    matches = globs.matcher([pattern])
    pattern_as_folder = pattern.lstrip("/") + "/"
    submodule_start = f"H {SUBMODULE_MODE}"
    for entry in entries:
        path = path_of(entry)
        if matches(path):
            return True
        if entry.startswith(submodule_start) and pattern_as_folder.startswith(f"{path}/"):
            return True
    return False


def _with_targets_of_links(
    lister: Lister, repository: Repository, entries: list[str], ignore: Sequence[str], cone: Cone
) -> list[str]:
    """Return the entries together with those of the files in the checkout that their links lead to."""
    followed_targets: set[str] = set()
    while targets := _targets_of_links(repository.root, entries) - followed_targets:
        followed_targets |= targets
        patterns = [glob_for(target) for target in targets]
        entries = in_order_of_git({*entries, *lister.list_entries(repository, Selection(patterns, ignore), cone)})
    return entries


def _targets_of_links(root: Path, entries: Sequence[str]) -> set[str]:
    link_start = f"H {LINK_MODE}"
    real_root = root.resolve()
    targets = set()
    for entry in entries:
        if entry.startswith(link_start):
            target = Path(os.path.realpath(real_root / path_of(entry)))
            if real_root in target.parents:
                targets.add(target.relative_to(real_root).as_posix())
    return targets


def glob_for(path: str) -> str:
    """Return the glob that matches this path alone."""
    return "/" + re.sub(r"[*?\[\\ ]", r"\\\g<0>", path)
