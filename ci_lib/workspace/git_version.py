"""Gives a commit a Debian version from the repository's tags. A commit's version sorts after those of its ancestors."""

from collections.abc import Sequence
from typing import NamedTuple

from ci_lib.errors import UsageError
from ci_lib.system.debian_versions import DebianVersion
from ci_lib.system.git import Repository
from ci_lib.system.version_tags import version_of_tag
from ci_lib.system.wording import short_commit

BEFORE_FIRST_RELEASE = "0.0.0"
_EDITED_SUFFIX = ".edited"
# The version of files that are in no commit.
UNCOMMITTED_VERSION = f"{BEFORE_FIRST_RELEASE}+0{_EDITED_SUFFIX}"


class _VersionTag(NamedTuple):
    version: DebianVersion
    commit: str
    name: str


def git_version(
    repository: Repository, commit: str, *, own_tag: str | None, prefixes: Sequence[str] | None, edited: bool
) -> str:
    """Return the version of a commit. `own_tag` is the tag that is being built, if one is.

    Raises UsageError if the clone lacks the history or the tags from which the version follows.
    """
    tag = _deciding_tag(repository, commit, own_tag, prefixes)
    if tag and tag.commit == commit and not edited:
        return tag.version.text

    later_commits = f"{tag.commit}..{commit}" if tag else commit
    _require_whole_history(repository, later_commits)
    if tag is None:
        _require_tags_to_be_fetched(repository)
    release = tag.version.text if tag else BEFORE_FIRST_RELEASE
    if not release[-1].isdigit():
        # To dpkg, "rc0" equals "rc". Without the zero, the commits after "rc" would sort above "rc1".
        release += "0"
    distance = repository.run("rev-list", "--count", later_commits, "--")
    version = f"{release}+{distance}.g{short_commit(commit)}"
    return version + _EDITED_SUFFIX if edited else version


def highest_tag_of(repository: Repository, commit: str, prefixes: Sequence[str] | None) -> str | None:
    """Return the name of the highest version's tag that is on this very commit."""
    tag = _deciding_tag(repository, commit, None, prefixes)
    return tag.name if tag and tag.commit == commit else None


def _deciding_tag(
    repository: Repository, commit: str, own_tag: str | None, prefixes: Sequence[str] | None
) -> _VersionTag | None:
    """Return the build's own tag, or else the highest of the commit, or else the highest of its ancestors.

    The nearest tag would not do: after the merge of a maintenance release, the version would go down.
    """
    own_version = version_of_tag(own_tag, prefixes) if own_tag else None
    # A bisect or a comparison takes a tag's build to other commits. A Jenkins job need not have fetched the tag.
    if own_tag and own_version and repository.commit(f"refs/tags/{own_tag}") in (commit, None):
        return _VersionTag(DebianVersion(own_version), commit, own_tag)
    tags = _version_tags_up_to(repository, commit, prefixes)
    tags_of_commit = [tag for tag in tags if tag.commit == commit]
    return max(tags_of_commit or tags, default=None)


def _version_tags_up_to(repository: Repository, commit: str, prefixes: Sequence[str] | None) -> list[_VersionTag]:
    names = repository.run("for-each-ref", f"--merged={commit}", "--format=%(refname:strip=2)", "refs/tags").split("\n")
    versions = {name: version for name in names if (version := version_of_tag(name, prefixes))}
    # for-each-ref would follow an annotated tag only one step, and that may lead to another tag.
    questions = "".join(f"refs/tags/{name}^{{commit}}\n" for name in versions)
    commits = repository.run("cat-file", "--batch-check=%(objectname)", stdin=questions).split()
    return [
        _VersionTag(DebianVersion(version), tagged_commit, name)
        for (name, version), tagged_commit in zip(versions.items(), commits, strict=True)
    ]


def _require_whole_history(repository: Repository, commits: str) -> None:
    """Refuse a shallow clone whose history is cut off among these commits, since they cannot be counted."""
    shallow_list = repository.git_path("shallow")
    if not shallow_list.exists():
        return
    last_fetched = set(shallow_list.read_text().split())
    if last_fetched.intersection(repository.run("rev-list", commits, "--").split()):
        raise UsageError(
            "cannot take the version from git: this is a shallow clone, which does not reach back to a version's tag",
            hint="Run `git fetch --unshallow --tags`. On Jenkins, turn off the job's shallow clone.",
        )


def _require_tags_to_be_fetched(repository: Repository) -> None:
    """Refuse a clone that only looks like a project without a release."""
    leaves_out_tags = "--no-tags" in repository.read_settings(r"^remote\..*\.tagopt$").values()
    if leaves_out_tags and not repository.run("for-each-ref", "--count=1", "refs/tags"):
        raise UsageError(
            "cannot take the version from git: this clone was made without tags", hint="Run `git fetch --tags`."
        )
