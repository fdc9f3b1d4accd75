"""HTTP to one Jenkins: the login, redirects, crumbs, time limits, retries, and what each failure means."""

import html
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.client import responses
from typing import TypeVar
from urllib.parse import urljoin

import requests
import tenacity
import urllib3
from requests.cookies import RequestsCookieJar

from ci_lib.errors import ServiceFault, UsageError
from ci_lib.jenkins.client.login import Login, SafeUrl
from ci_lib.results.base import Record
from ci_lib.system.cancellation import Deadline

T = TypeVar("T")
R = TypeVar("R", bound=Record)

# The seconds to connect, and the seconds between two bytes.
TIMEOUT = (10.0, 60.0)
# The seconds before each further try at a read.
PAUSES = (0.25, 1.0, 2.0, 4.0)
_MOST_REDIRECTS = 10
_ERROR_PAGE_BYTES = 1 << 16
_LONGEST_EXPLANATION = 200
_KNOWN_EXPLANATIONS = re.compile(
    r"No valid crumb[^<\n]*|is missing the [\w/ ]+ permission|Illegal choice[^<\n]*|is not parameterized"
)
_SIGN_IN = re.compile(r"/(login|securityRealm/commenceLogin)/?$")


class NotFound(UsageError):
    """The server has no such thing, or hides it from this user."""


class Refused(UsageError):
    """The server wants another login."""


class Unavailable(ServiceFault):
    """Trouble that may pass, so that a read is worth another try."""


class _StaleCrumb(Refused):
    """The server refused a write, before doing anything, because its token against forgery has expired."""


class _Crumb(Record):
    crumbRequestField: str
    crumb: str


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Name no target. Even when told not to follow one, requests reads the body and trips over a bad address."""


class Connection:
    """One Jenkins server. Every `path` is relative to `root`, which ends in a slash."""

    def __init__(self, root: str, login: Login) -> None:
        self.root = root
        self.login = login
        # A crumb is good only with its session's cookie.
        self._cookies = RequestsCookieJar()
        self._crumb: dict[str, str] | None = None

    @classmethod
    def configured(cls) -> "Connection":
        """Return the connection to the server in JENKINS_URL."""
        login = Login.from_environment()
        if not login.server:
            raise UsageError("set JENKINS_URL to the server's address, and JENKINS_USER and JENKINS_TOKEN to log in")
        return cls(str(login.server), login)

    @contextmanager
    def get(self, path: str, headers: Mapping[str, str] | None = None) -> Iterator[requests.Response]:
        """Make one try at a read."""
        # Redirects are followed here, since requests would keep the login for any path of the host.
        url = self.root + path
        for _ in range(_MOST_REDIRECTS):
            with self._exchange("GET", url, headers or {}) as response:
                if not response.is_redirect:
                    yield response
                    return
                url = self._destination(response)
        raise ServiceFault(f"{SafeUrl.of(self.root + path)} redirects without end")

    def read(self, kind: type[R], path: str, tree: str = "") -> R:
        """Read the `api/json` under `path`. `tree` names the fields that are wanted."""
        query = f"?tree={tree}" if tree else ""
        return self.read_json(kind, f"{path}api/json{query}")

    def read_json(self, kind: type[R], path: str) -> R:
        try:
            return kind.model_validate_json(self.read_bytes(path))
        except ValueError:
            page = path.partition("?")[0].removesuffix("api/json")
            raise ServiceFault(
                f"{self.root}{page} does not answer as Jenkins does. Is a sign-in page or a proxy in the way?"
            ) from None

    def read_bytes(self, path: str) -> bytes:
        """Read a small page, with retries."""

        def attempt() -> bytes:
            with self.get(path) as response:
                return response.content

        return retrying(attempt)

    def post(self, path: str, data: bytes | Mapping[str, str] | None = None) -> requests.Response:
        """Send a form, or XML. It is never repeated after trouble, since it may have taken effect."""
        try:
            return self._post(path, data)
        except _StaleCrumb:
            # Jenkins refused the crumb, its CSRF token, before it acted. So this one repeat is safe.
            self._crumb = None
            return self._post(path, data)

    def _post(self, path: str, data: bytes | Mapping[str, str] | None) -> requests.Response:
        headers = dict(self._crumb_header())
        if isinstance(data, bytes):
            headers["Content-Type"] = "text/xml; charset=utf-8"
        try:
            with self._exchange("POST", self.root + path, headers, data) as response:
                if response.is_redirect:
                    destination = SafeUrl.of(self._destination(response))
                    # Jenkins itself answers a write that it has done with one of these.
                    if response.status_code not in (302, 303):
                        raise UsageError(f"{self.root} has moved: it redirects to {destination}. Correct JENKINS_URL.")
                # The body must be read before the connection is closed.
                _ = response.content
                return response
        except Unavailable as error:
            raise ServiceFault(f"{error}. The request was not sent again, since it may have taken effect.") from None

    def _crumb_header(self) -> dict[str, str]:
        if self._crumb is None:
            try:
                issued = self.read(_Crumb, "crumbIssuer/")
                self._crumb = {issued.crumbRequestField: issued.crumb}
            except NotFound:
                self._crumb = {}
        return self._crumb

    @contextmanager
    def _exchange(
        self, method: str, url: str, headers: Mapping[str, str], data: bytes | Mapping[str, str] | None = None
    ) -> Iterator[requests.Response]:
        with _translating_network_errors(url), _Session() as session:
            # Without an `auth` of its own, requests would take a login from ~/.netrc.
            session.auth = lambda request: request
            if self.login.covers(url):
                session.cookies = self._cookies
                user_and_token = self.login.basic_auth()
                if user_and_token:
                    session.auth = requests.auth.HTTPBasicAuth(*user_and_token)
            with session.request(
                method, url, headers=headers, data=data, timeout=TIMEOUT, stream=True, allow_redirects=False
            ) as response:
                if response.status_code >= 400:
                    raise self._failure(url, response)
                yield response

    def _destination(self, response: requests.Response) -> str:
        """Return where a redirect leads. One that leads to a sign-in page is a refusal."""
        url = ""
        with suppress(ValueError):
            url = urljoin(response.url, response.headers["Location"])
        source = SafeUrl.of(response.url)
        destination = SafeUrl.of(url)
        if destination is None:
            raise ServiceFault(f"{source} redirects to something that is no HTTP address")
        # An artifact may be named "login" too, and be redirected to a store under that name.
        if _SIGN_IN.search(destination.path) and not _SIGN_IN.search(response.url):
            raise Refused(f"{source} wants a login", hint=self.login.explain_refusal(response.url, 401))
        return url

    def _failure(self, url: str, response: requests.Response) -> Exception:
        """Return the error for a reply with a status of 400 or more."""
        status = response.status_code
        problem = f"{SafeUrl.of(url)} answered {status} {responses.get(status, '')}".rstrip()
        explanation = self._explanation_in(response)
        if explanation:
            problem += f" ({explanation})"

        if status == 403 and "No valid crumb" in explanation:
            return _StaleCrumb(problem, hint="Set JENKINS_TOKEN to an API token, which needs no crumb.")
        if status in (401, 403):
            return Refused(problem, hint=self.login.explain_refusal(url, status))
        if status in (408, 429) or status >= 500:
            return Unavailable(problem)
        if status == 404:
            return NotFound(problem)
        if status in (400, 409):
            return UsageError(problem)
        return ServiceFault(problem)

    def _explanation_in(self, response: requests.Response) -> str:
        """Return the one line of an error page that says something, or nothing."""
        page = next(response.iter_content(_ERROR_PAGE_BYTES), b"").decode(errors="replace")
        if response.status_code == 401:
            # This page may repeat the login.
            return ""
        explanation = response.headers.get("X-Error", "")
        match = _KNOWN_EXPLANATIONS.search(page)
        if match and not explanation:
            explanation = html.unescape(match[0])
        if self.login.token:
            explanation = explanation.replace(self.login.token, "****")
        return printable(explanation)[:_LONGEST_EXPLANATION]

    def not_found(self, problem: str) -> NotFound:
        """Return the error for something that is missing. Jenkins answers 404 for what the user may not see, too."""
        problem = f"{problem}, or it is hidden from this user"
        if self.login.covers(self.root) and self.login.user:
            return NotFound(f"{problem}.")
        return NotFound(problem, hint=self.login.explain_refusal(self.root, 403))


@contextmanager
def _translating_network_errors(url: str) -> Iterator[None]:
    """Replace the libraries' errors. Their messages quote the URL's query, which for S3 is a signature."""
    try:
        yield
    except requests.exceptions.SSLError as error:
        raise ServiceFault(
            f"cannot set up TLS with {SafeUrl.of(url)}: {_cause_of(error)}",
            hint="For a private authority, set REQUESTS_CA_BUNDLE.",
        ) from None
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise Unavailable(f"no whole answer from {SafeUrl.of(url)}: {_cause_of(error)}") from None


def _cause_of(error: BaseException | None) -> str:
    while error:
        if isinstance(error, TimeoutError):
            return "it timed out"
        if isinstance(error, OSError) and isinstance(error.strerror, str):
            return error.strerror
        error = error.__cause__ or error.__context__
    return "the reply was cut short"


def printable(text: str) -> str:
    """Return a server's text without the characters that could steer a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def pause(seconds: float, deadline: Deadline | None = None) -> None:
    """Sleep, but stop at once on a signal or at the deadline."""
    deadline = deadline or Deadline()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        deadline.sleep_briefly()


def retrying(read: Callable[[], T], deadline: Deadline | None = None) -> T:
    """Return `read()`, trying again after each of `PAUSES` while the server is unavailable."""
    attempts = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Unavailable),
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, PAUSES)),
        stop=tenacity.stop_after_attempt(len(PAUSES) + 1),
        sleep=lambda seconds: pause(seconds, deadline),
        reraise=True,
    )
    return attempts(read)
