"""The checkout on an agent: what the build is of, and holding every stage to the same tree."""

import os
import re

from ci_lib.errors import ServiceFault
from ci_lib.jenkins.protocol import PlanRequest
from ci_lib.plan.model import BuildContext
from ci_lib.results.run import Revision
from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import GitError, Repository
from ci_lib.workspace import lfs
from ci_lib.workspace.git_index import Index, write_entries
from ci_lib.workspace.remotes import fetch_old_versions

_FETCH_SECONDS = 120
_MERGE_IDENTITY = {
    "GIT_AUTHOR_NAME": "ci-lib",
    "GIT_AUTHOR_EMAIL": "ci-lib@localhost",
    "GIT_COMMITTER_NAME": "ci-lib",
    "GIT_COMMITTER_EMAIL": "ci-lib@localhost",
}
# By the end of the name of the cause's class. Of several causes, the first here counts.
_TRIGGER_BY_CAUSE = {"TimerTriggerCause": "schedule", "CommentCause": "comment", "UserIdCause": "manual"}


def clean(repository: Repository) -> None:
    """Undo what earlier builds left in the workspace, which Jenkins does not clean. Tags and submodules stay."""
    write_entries(repository, Index.of(repository).overlooked_entries())
    repository.run("reset", "--quiet", "--hard", "--no-recurse-submodules")
    repository.run("clean", "--quiet", "-ffdx")
    _write_lfs_files(repository)
    for submodule, commit in Index.of(repository).checked_out_submodules():
        if submodule.commit() != commit:
            _move_submodule(submodule, commit)
        clean(submodule)


def _move_submodule(submodule: Repository, commit: str) -> None:
    """Check out the commit that the build names. A job that does not update submodules leaves an earlier build's."""
    try:
        if not submodule.commit(commit):
            submodule.run("fetch", "--quiet", "origin", commit, seconds=_FETCH_SECONDS)
        submodule.run("checkout", "--quiet", "--force", "--detach", commit)
    except GitError as error:
        raise ServiceFault(
            f"the submodule {submodule.root} is not at commit {commit}, which this build is of: {error}",
            hint="Let the job check out submodules: ci-lib jenkins sync",
        ) from error


def _write_lfs_files(repository: Repository) -> None:
    """Where nobody has run `git lfs install`, Jenkins' LFS pull downloads the files but leaves their pointers."""
    has_downloads = (lfs.storage_folder(repository) / "objects").is_dir()
    if has_downloads and not repository.try_run("config", "--get", "filter.lfs.smudge"):
        repository.try_run("lfs", "install", "--local", "--skip-repo")
        repository.try_run("lfs", "checkout")


def build_facts(repository: Repository, request: PlanRequest, main_branch: str) -> BuildContext:
    change = os.environ.get("CHANGE_ID")
    tag = os.environ.get("TAG_NAME")
    facts = BuildContext(
        trigger=_trigger(request.causes, bool(change)),
        branch=_branch_name(change, tag, request.checkout.get("GIT_BRANCH") or ""),
        tag=tag or None,
        pull_request=_pull_request_number(change),
        fork=bool(os.environ.get("CHANGE_FORK")),
        revision=_revision(repository, bool(change)),
    )
    revision = facts.revision.model_copy(update={"since": _since(repository, facts, request, main_branch)})
    return facts.model_copy(update={"revision": revision})


def _branch_name(pull_request_id: str | None, tag: str | None, checked_out: str) -> str:
    if pull_request_id:
        # Not CHANGE_BRANCH: a fork's author chooses that name, and could call it "main".
        return f"PR-{pull_request_id}"
    if tag:
        return ""  # a tag that is named like a branch is still no branch
    short_name = checked_out.removeprefix("refs/remotes/").removeprefix("refs/heads/").removeprefix("origin/")
    return os.environ.get("BRANCH_NAME") or short_name


def _pull_request_number(pull_request_id: str | None) -> int | None:
    if not pull_request_id:
        return None
    return int(pull_request_id) if pull_request_id.isdecimal() else -1


def _trigger(causes: str, is_pull_request: bool) -> str:
    for class_suffix, trigger in _TRIGGER_BY_CAUSE.items():
        # Only the class counts. A cause's description may quote a comment.
        if re.search(rf'"_class": ?"[^"]*{class_suffix}"', causes):
            return trigger
    return "pull_request" if is_pull_request else "push"


def _revision(repository: Repository, is_pull_request: bool) -> Revision:
    commit, *parents = repository.run("rev-list", "--parents", "--max-count=1", "HEAD", "--").split()
    if is_pull_request and len(parents) == 2 and not _is_on_a_remote(repository, commit):
        # Jenkins has merged the base into the head. Its merge is the one commit that no remote has.
        head, base = parents
        return Revision(commit=head, base=base, tree=repository.tree())
    return Revision(commit=commit, tree=repository.tree())


def _is_on_a_remote(repository: Repository, commit: str) -> bool:
    return bool(repository.run("for-each-ref", "--contains", commit, "refs/remotes"))


def _since(repository: Repository, facts: BuildContext, request: PlanRequest, main_branch: str) -> str | None:
    """Return the commit from which the build's changes are counted, if one is known."""
    if facts.is_branch(main_branch):
        last_success = request.checkout.get("GIT_PREVIOUS_SUCCESSFUL_COMMIT")
        return repository.commit(last_success) if last_success else None
    if facts.revision.base or facts.tag:
        return facts.revision.base
    target = os.environ.get("CHANGE_TARGET") or main_branch
    if not _was_just_fetched(repository, target):
        # GitHub's branch source fetches only what it builds. This fetch has no login, so it may well fail.
        ref_spec = f"+refs/heads/{target}:refs/remotes/origin/{target}"
        repository.try_run("fetch", "--quiet", "origin", ref_spec, seconds=_FETCH_SECONDS)
    return repository.fork_point(target)


def _was_just_fetched(repository: Repository, branch: str) -> bool:
    """Return whether Jenkins' checkout fetched the branch. The branch's ref alone may be left from an older build."""
    try:
        fetched = (repository.root / ".git" / "FETCH_HEAD").read_bytes()
    except OSError:
        return False
    return os.fsencode(f"\tbranch '{branch}' of ") in fetched


def check_out_merged(repository: Repository, head: str, base: str | None) -> None:
    """Check out `head`, and merge `base` into it as Jenkins does for a pull request."""
    repository.run("checkout", "--quiet", "--force", "--detach", head)
    if base:
        options = ["--quiet", "--no-edit", "--no-gpg-sign", "--no-verify", "--no-verify-signatures", "--ff"]
        repository.run("merge", *options, base, variables=_MERGE_IDENTITY)


def pin(repository: Repository, revision: Revision, cone: Cone = WHOLE) -> None:
    """Bring the checkout to the tree that the plan saw, whatever was pushed since."""
    clean(repository)
    # Each agent makes its own merge for a pull request, so there only the trees can be compared.
    has_commit = bool(revision.base) or repository.commit() == revision.commit
    if not has_commit or repository.tree() != revision.tree:
        _go_back(repository, revision)
    fetch_old_versions(repository, revision.since, cone)


def _go_back(repository: Repository, revision: Revision) -> None:
    wants_submodules = not _leaves_out_submodules(repository)
    try:
        for commit in filter(None, (revision.commit, revision.base)):
            if not repository.commit(commit):
                repository.run("fetch", "--quiet", "origin", commit, seconds=_FETCH_SECONDS)
        check_out_merged(repository, str(revision.commit), revision.base)
        if wants_submodules and (repository.root / ".gitmodules").exists():
            repository.run("submodule", "sync", "--quiet", "--recursive")
            repository.run("submodule", "update", "--init", "--recursive", seconds=_FETCH_SECONDS)
    except GitError as error:
        raise ServiceFault(f"cannot get back to commit {revision.commit}, which this build is of: {error}") from error
    clean(repository)
    if repository.tree() != revision.tree:
        raise ServiceFault(f"merging {revision.base} into {revision.commit} gives another tree than it gave the plan")


def _leaves_out_submodules(repository: Repository) -> bool:
    """Return whether the job is set to do without submodules: there are some, and it has checked none out."""
    lines = (repository.try_run("submodule", "status") or "").splitlines()
    return bool(lines) and all(line.startswith("-") for line in lines)
