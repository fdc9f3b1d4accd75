"""Tells a copy of a repository where to fetch what it lacks: submodules, and the objects of a partial clone."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from ci_lib.system.cone import WHOLE, Cone
from ci_lib.system.git import GitError, Repository
from ci_lib.workspace.git_index import Index

_FETCH_SECONDS = 600
_SSH_SCHEMES = ("ssh", "git+ssh", "ssh+git")
# Such an address names a helper program, whose arguments may be anything.
_HELPER_ADDRESS = re.compile(r"[\w+.-]+::")


def remote_url(repository: Repository, remote: str) -> str | None:
    """Return the remote's URL in a form that works from any folder. It may hold credentials."""
    url = repository.try_run("remote", "get-url", "--", remote)
    if not url:
        return None
    is_path = ":" not in url.partition("/")[0]
    if is_path:
        return str((repository.root / url).resolve())
    return url


def without_credentials(url: str) -> str | None:
    """Return the URL without its login and its query, or None if they cannot be told from the rest."""
    if _HELPER_ADDRESS.match(url):
        return None
    if "://" not in url or url.startswith("file://"):
        # This is a path, or ssh's user@host:path, which has no place for a password.
        return url
    try:
        parts = urlsplit(url)
        # A slash in a password ends the host too early, and leaves a port that is no number.
        _ = parts.port
    except ValueError:
        return None
    host = parts.netloc.rpartition("@")[2]
    # Over HTTP, the user's name alone may be a token.
    if parts.username and parts.scheme in _SSH_SCHEMES:
        host = f"{parts.username}@{host}"
    return f"{parts.scheme}://{host}{parts.path}"


def promisor_urls(repository: Repository) -> list[str]:
    """Return the URLs from which a partial clone fetches the objects that it lacks. Other clones have none."""
    remotes = []
    for name in repository.read_settings(r"^remote\..*\.promisor$"):
        if repository.is_enabled(name):
            remotes.append(name.removeprefix("remote.").removesuffix(".promisor"))
    remotes += repository.read_settings(r"^extensions\.partialclone$").values()
    urls = [remote_url(repository, remote) for remote in dict.fromkeys(remotes)]
    return [url for url in urls if url]


def add_promisors(repository: Repository, urls: list[str]) -> None:
    for number, url in enumerate(urls, start=1):
        remote = f"remote.promisor-{number}"
        repository.run("config", f"{remote}.url", url)
        repository.run("config", f"{remote}.promisor", "true")
        repository.run("config", f"{remote}.partialCloneFilter", "blob:none")


def fetch_old_versions(repository: Repository, commit: str | None, cone: Cone = WHOLE) -> None:
    """In a partial clone, fetch the cone's files that changed as they were in the commit, if that can be done.

    A stage that compares with its base may have neither the network nor the login to fetch them itself.
    """
    if commit and promisor_urls(repository):
        # To count the lines, git fetches every version that it lacks, in one request.
        with suppress(GitError):
            repository.run("diff-index", "--shortstat", commit, "--", *cone.pathspecs, seconds=_FETCH_SECONDS)


def copy_needed_urls(source: Repository, copy: Repository) -> None:
    """Give a stage's repository the URLs without which it could not do what the checkout can, less credentials."""
    safe_urls = map(without_credentials, promisor_urls(source))
    add_promisors(copy, [url for url in safe_urls if url])
    if not _lacks_a_submodule(source):
        return

    urls = source.read_settings(r"^submodule\..*\.url$")
    has_relative_url = source.try_run("config", "--file=.gitmodules", "--get-regexp", r"\.url$", r"^\.\.?/")
    if has_relative_url:
        # git takes a relative URL from that of the default remote, and a copy's default remote is always origin.
        urls["remote.origin.url"] = remote_url(source, _default_remote(source)) or str(source.root)
    for name, url in urls.items():
        if safe_url := without_credentials(url):
            copy.run("config", "--", name, safe_url)


def _lacks_a_submodule(repository: Repository) -> bool:
    if not (repository.root / ".gitmodules").exists():
        return False
    paths = Index.of(repository).submodule_commits()
    return not all(repository.nested(path).exists for path in paths)


def _default_remote(repository: Repository) -> str:
    branch = repository.branch()
    if branch is None:
        return "origin"
    return repository.try_run("config", "--get", f"branch.{branch}.remote") or "origin"
