"""What a build checks out, and which revision its Jenkinsfile comes from.

Branches and tags are fetched as by the job that `ci-lib jenkins sync` makes, and pull requests as from GitHub.
"""

import os
import subprocess
import tempfile
from dataclasses import dataclass

EVERY_BRANCH = "+refs/heads/*:refs/remotes/origin/*"
GIT_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Jenkins",
    "GIT_AUTHOR_EMAIL": "nobody@nowhere.invalid",
    "GIT_COMMITTER_NAME": "Jenkins",
    "GIT_COMMITTER_EMAIL": "nobody@nowhere.invalid",
}


@dataclass(frozen=True)
class PullRequest:
    """A pull request. Its `source` is a branch of the job's repository, even when it stands for a fork's."""

    number: int
    source: str
    target: str = "main"
    fork: bool = False


@dataclass(frozen=True)
class Source:
    """What one build is made from. `name` is that of a multibranch job's child, and is empty for a plain job."""

    name: str
    variables: dict[str, str]
    checkout: dict[str, object] | None
    jenkinsfile: bytes


def plain_branch(repository, script_path, branch):
    """Return a plain job's source, which pins nothing: each checkout takes the branch as it is by then."""
    checkout = _checkout(repository, f"origin/{branch}", [EVERY_BRANCH])
    jenkinsfile = _git(repository, "show", f"refs/heads/{branch}:{script_path}")
    return Source("", {}, checkout, jenkinsfile)


def branch(repository, script_path, name):
    return _pinned(repository, script_path, name, f"refs/heads/{name}", {})


def tag(repository, script_path, name):
    return _pinned(repository, script_path, name, f"refs/tags/{name}", {"TAG_NAME": name})


def pull_request(repository, script_path, request):
    name = f"PR-{request.number}"
    head = _commit(repository, f"refs/heads/{request.source}")
    base = _commit(repository, f"refs/heads/{request.target}")
    refspecs = [
        f"+refs/heads/{request.source}:refs/remotes/origin/{name}",
        f"+refs/heads/{request.target}:refs/remotes/origin/{request.target}",
    ]
    variables = {
        "BRANCH_NAME": name,
        "CHANGE_ID": str(request.number),
        "CHANGE_TARGET": request.target,
        "CHANGE_BRANCH": request.source,
    }
    if request.fork:
        variables["CHANGE_FORK"] = "stranger"
        # Jenkins does not trust a fork's Jenkinsfile, and takes the target's.
        jenkinsfile = _git(repository, "show", f"{base}:{script_path}")
    else:
        jenkinsfile = _merged_file(repository, script_path, head, base)
    checkout = _checkout(repository, name, refspecs, head, base)
    return Source(name, variables, checkout, jenkinsfile)


def _pinned(repository, script_path, name, ref, variables):
    head = _commit(repository, ref)
    checkout = _checkout(repository, name, [EVERY_BRANCH], head)
    jenkinsfile = _git(repository, "show", f"{head}:{script_path}")
    return Source(name, {"BRANCH_NAME": name, **variables}, checkout, jenkinsfile)


def _checkout(repository, name, refspecs, head=None, base=None):
    """Return what the step `checkout` does: fetch `refspecs`, go to `head`, and merge `base` into it."""
    return {
        "url": repository.as_uri(),
        "branch": name,
        "refspecs": refspecs,
        "revision": head or name,
        "base": base,
        "pinned": [commit for commit in (head, base) if commit],
    }


def _merged_file(repository, path, head, base):
    with tempfile.TemporaryDirectory() as clone:
        _git(clone, "clone", "--shared", "--no-checkout", repository, ".")
        _git(clone, "checkout", "--force", "--detach", head)
        _git(clone, "merge", "--no-edit", base)
        return _git(clone, "show", f"HEAD:{path}")


def _commit(repository, ref):
    return _git(repository, "rev-parse", "--verify", f"{ref}^{{commit}}").decode().strip()


def _git(folder, *arguments):
    process = subprocess.run(["git", *arguments], cwd=folder, env={**os.environ, **GIT_ENV}, capture_output=True)
    if process.returncode != 0:
        output = (process.stdout + process.stderr).decode(errors="replace")
        raise ValueError(f"git {arguments[0]} failed: {output}")
    return process.stdout
