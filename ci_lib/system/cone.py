"""The part of a repository that a sparse checkout has, as in git's cone mode."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath


def is_at_or_below(name: str, folder: str) -> bool:
    """Return whether a path is the folder or lies in it. Both count from the top, which is the empty name."""
    return not folder or name == folder or name.startswith(f"{folder}/")


def folders_above(name: str) -> list[str]:
    """Return the folders on the way down to a path, starting with the top."""
    parts = PurePosixPath(name).parts
    return ["/".join(parts[:depth]) for depth in range(len(parts))]


def outermost(names: Iterable[str]) -> tuple[str, ...]:
    """Return the paths in order, without those that lie in another."""
    all_names = set(names)
    return tuple(sorted(name for name in all_names if all_names.isdisjoint(folders_above(name))))


@dataclass(frozen=True)
class Cone:
    """Some folders with all that is in them, and the files that lie directly in the folders above them."""

    # None lies in another. The empty name is the top of the repository.
    folders: tuple[str, ...]

    @classmethod
    def of(cls, folders: Iterable[str]) -> "Cone":
        return cls(outermost(folders))

    def with_files(self, names: Iterable[str]) -> "Cone":
        """Return a cone that has these files too, and so those beside them."""
        return Cone.of([*self.folders, *(name for name in names if not self.has_file(name))])

    @property
    def is_whole(self) -> bool:
        return self.folders == ("",)

    @cached_property
    def parents(self) -> list[str]:
        """The folders of which only the files belong to it, each after those above it."""
        return sorted({parent for folder in self.folders for parent in folders_above(folder)})

    def has_file(self, name: str) -> bool:
        return name.rpartition("/")[0] in self.parents or self.has_all_of(name)

    def has_all_of(self, name: str) -> bool:
        return any(is_at_or_below(name, folder) for folder in self.folders)

    def reaches_into(self, folder: str) -> bool:
        return folder in self.parents or self.has_all_of(folder)

    @property
    def pathspecs(self) -> list[str]:
        """The arguments that limit a git command to its files. The whole repository needs none."""
        if self.is_whole:
            return []
        own_files = [f":(glob){_in_folder(parent, '*')}" for parent in self.parents]
        return [*(f":(literal){folder}" for folder in self.folders), *own_files]

    @property
    def patterns(self) -> list[str]:
        """The lines of git's file `info/sparse-checkout`."""
        lines = ["/*", "!/*/"]
        for parent in filter(None, self.parents):
            lines += [f"/{parent}/", f"!/{parent}/*/"]
        return lines + [f"/{folder}/" for folder in self.folders]

    @property
    def exclude_options(self) -> list[str]:
        """The options that keep `git ls-files --others` from searching the folders outside it."""
        left_out = [f"--exclude=/{_in_folder(parent, '*/')}" for parent in self.parents]
        taken_back = [f"--exclude=!/{folder}/" for folder in (*self.parents, *self.folders) if folder]
        return left_out + taken_back


WHOLE = Cone(("",))


def _in_folder(folder: str, pattern: str) -> str:
    return f"{folder}/{pattern}" if folder else pattern
