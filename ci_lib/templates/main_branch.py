"""Finds a repository's main branch, for the ci.yaml that `ci-lib init` writes."""

from ci_lib.system.git import Repository

_USUAL_NAMES = ("main", "master", "develop", "trunk")


def find_main_branch(repository: Repository) -> str | None:
    """Return origin's default branch, or else a branch with a usual name, or else the one that is checked out."""
    origins_head = repository.try_run("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    # After the default branch is renamed, this reference goes on naming the old one.
    if origins_head and repository.commit(origins_head):
        return origins_head.removeprefix("refs/remotes/origin/")

    current_branch = repository.branch()
    if current_branch in _USUAL_NAMES:
        return current_branch
    configured_name = repository.try_run("config", "--get", "init.defaultBranch")
    for name in (*_USUAL_NAMES, configured_name):
        if name and repository.has_branch(name):
            return name
    return current_branch
