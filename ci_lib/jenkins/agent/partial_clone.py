"""`ci-lib agent prepare`: makes Jenkins' next checkout a partial clone, which fetches only the files that it writes.

The Git plugin has no such option. But it fetches into a repository that is there already, and git then follows that
repository's settings.
"""

from collections.abc import Callable

from ci_lib.jenkins import protocol
from ci_lib.jenkins.protocol import CLONE_REQUEST, SOURCE, CloneRequest
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline, stop_on_signals
from ci_lib.system.git import Repository
from ci_lib.workspace.remotes import promisor_urls

_ANSWER_SECONDS = 60


def prepare(say: Callable[[str], None]) -> None:
    request = protocol.read(CloneRequest, CLONE_REQUEST)
    with stop_on_signals() as stop:
        prepare_repository(Repository(SOURCE.resolve(), Deadline(stop)), request, say)


def prepare_repository(repository: Repository, request: CloneRequest, say: Callable[[str], None]) -> None:
    """Leave a partial clone if one will work, and otherwise leave the cloning to Jenkins."""
    if repository.exists and not promisor_urls(repository):
        # This clone has fetched everything already.
        return

    repository.root.mkdir(exist_ok=True)
    obstacle = _obstacle(repository, request)
    if obstacle:
        say(f"Jenkins fetches the files of the whole repository, since {obstacle}.")
        files.remove_tree(repository.root)
        return

    if not repository.exists:
        repository.run("init", "--quiet")
    repository.run("config", "--", "remote.origin.url", request.url)
    # The plugin fetches by the URL, which git takes for another remote.
    for remote in ("origin", request.url):
        repository.run("config", "--", f"remote.{remote}.promisor", "true")
        repository.run("config", "--", f"remote.{remote}.partialCloneFilter", "blob:none")


def _obstacle(repository: Repository, request: CloneRequest) -> str | None:
    """Return why a partial clone would not work, or None if it would."""
    if request.pulls_lfs:
        # `git lfs pull` asks for the size of every file, and git would fetch them one by one (git-lfs issue 5689).
        return "the job pulls LFS files"
    if repository.try_run("ls-remote", "--", request.url, "HEAD", seconds=_ANSWER_SECONDS) is None:
        # The plugin gives its login to `git fetch`, but not to the `git checkout` that would fetch the files.
        return "this agent cannot read it without the job's login"
    return None
