"""Reads what git's index says beyond a file's content: submodules, and the marks that make git overlook a file."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import Repository

# The file mode by which git marks a submodule.
SUBMODULE_MODE = "160000"

# A line of the listing reads "TAG MODE OBJECT STAGE<tab>PATH". An index can have hundreds of thousands, so these
# patterns search all of them at once. A small letter means assume-unchanged, and an S means skip-worktree.
_MARKED_LINE = re.compile(r"\0(?P<tag>[a-zS]) (?P<entry>[^\t]*\t(?P<path>[^\0]*))")
_SUBMODULE_LINE = re.compile(rf"\0. {SUBMODULE_MODE} (?P<commit>\w+) .\t(?P<path>[^\0]*)")


@dataclass(frozen=True)
class Index:
    """The index of a repository, as it was when it was read."""

    repository: Repository
    # A null character comes before each line.
    listing: str

    @classmethod
    def of(cls, repository: Repository, cone: Cone = WHOLE) -> "Index":
        return cls(repository, "\0" + repository.run("ls-files", "-z", "--stage", "-v", "--", *cone.pathspecs))

    def submodule_commits(self) -> dict[str, str]:
        """Return the commit that the index names for each submodule, by the submodule's path."""
        return {line["path"]: line["commit"] for line in _SUBMODULE_LINE.finditer(self.listing)}

    def overlooked_entries(self) -> list[str]:
        """Return the entries whose files git does not look at, but for those that a sparse checkout leaves out."""
        marked_lines = list(_MARKED_LINE.finditer(self.listing))
        if not marked_lines:
            return []
        is_sparse = self.repository.is_enabled("core.sparseCheckout")
        entries = []
        for line in marked_lines:
            may_be_absent = is_sparse and line["tag"] in "Ss"
            if not may_be_absent or os.path.lexists(f"{self.repository.root}/{line['path']}"):
                entries.append(line["entry"])
        return entries

    def checked_out_submodules(self) -> Iterator[tuple[Repository, str]]:
        """Yield each submodule that is checked out, with the commit that the index names for it."""
        for path, commit in self.submodule_commits().items():
            submodule = self.repository.nested(path)
            if submodule.exists and not submodule.root.is_symlink():
                yield submodule, commit


def write_entries(repository: Repository, entries: Iterable[str]) -> None:
    """Put entries into the index without marks or file times, so that git has to read their files again."""
    lines = null_terminated(entries)
    if lines:
        repository.run("update-index", "-z", "--index-info", stdin=lines)


def null_terminated(lines: Iterable[str]) -> str:
    return "".join(f"{line}\0" for line in lines)
