"""Limits a repository that ci-lib has made to some of its folders."""

from ci_lib.system import files
from ci_lib.system.cone import Cone
from ci_lib.system.git import Repository

# A sparse index has one entry for each folder that is left out, and so is quick to write and to read.
_CONFIG = """\
[core]
\tsparseCheckout = true
\tsparseCheckoutCone = true
[index]
\tsparse = true
[advice]
\tsparseIndexExpanded = false
"""


def limit_to(repository: Repository, cone: Cone) -> None:
    """Make a repository that has nothing checked out yet a sparse one."""
    git_folder = repository.root / ".git"
    with (git_folder / "config").open("a") as config:
        config.write(_CONFIG)
    files.write_text(git_folder / "info/sparse-checkout", "".join(f"{line}\n" for line in cone.patterns))
