"""python-jenkins' calls for configuring jobs, sent through a `Connection`."""

from collections.abc import Iterator
from contextlib import contextmanager

import jenkins
import requests

from ci_lib.errors import ServiceFault, UsageError
from ci_lib.jenkins.client.connection import Connection, NotFound, printable, retrying

EMPTY_FOLDER: str = jenkins.EMPTY_FOLDER_XML


class JobConfigClient(jenkins.Jenkins):  # type: ignore[misc]
    """python-jenkins' client, with a `Connection` in place of its own transport.

    That transport has no working retries, never renews a crumb, and takes a 503 for a missing job.
    """

    def __init__(self, connection: Connection) -> None:
        # The base's constructor only sets that transport up, and logs JENKINS_API_EXTRA_HEADERS as it does.
        self.server = connection.root
        self._connection = connection

    def jenkins_request(self, request: requests.Request, *_: object) -> requests.Response:
        path = request.url.removeprefix(self.server)
        try:
            if request.method == "GET":
                return retrying(lambda: self._get(path))
            response = self._connection.post(path, request.data)
        except NotFound as error:
            raise jenkins.NotFoundException(str(error)) from None
        # Jenkins itself answers these calls with 200.
        if response.is_redirect:
            raise UsageError(f"{self.server} redirected the request, and did not act on it. Check JENKINS_URL.")
        return response

    def _get(self, path: str) -> requests.Response:
        with self._connection.get(path) as response:
            # config.xml comes without a charset, and requests would guess one.
            response.encoding = "utf-8-sig"
            # The body must be read before the connection is closed.
            _ = response.content
            return response

    def syntax_errors(self, jenkinsfile: str) -> list[str] | None:
        """Return what the server's linter finds, or None if the server has none."""
        with translate_errors():
            try:
                entries = [entry["error"] for entry in self.check_jenkinsfile_syntax(jenkinsfile)]
            except jenkins.NotFoundException:
                return None
        errors: list[str] = []
        for entry in entries:
            # An entry is one error, or a list of them.
            errors += map(str, entry) if isinstance(entry, list) else [str(entry)]
        # The linter is for declarative pipelines. It says this of a scripted one once that has parsed.
        return [printable(error) for error in errors if not error.endswith("did not contain the 'pipeline' step")]


@contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except jenkins.JenkinsException as error:
        raise ServiceFault(printable(str(error))) from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ServiceFault("the server does not answer as Jenkins does. Is a proxy in the way?") from error
