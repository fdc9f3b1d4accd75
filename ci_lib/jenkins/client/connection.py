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
import urllib3
from requests.cookies import RequestsCookieJar

from ci_lib.errors import ServiceFault, UsageError
from ci_lib.jenkins.client.login import Login, SafeUrl
from ci_lib.results.base import Record
from ci_lib.system.cancellation import Deadline

T = TypeVar("T")
R = TypeVar("R", bound=Record)

TIMEOUT = (10.0, 60.0)  # to connect, and between two bytes
PAUSES = (0.25, 1.0, 2.0, 4.0)
_REDIRECTS = 10
_SIGN_IN = re.compile(r"/(login|securityRealm/commenceLogin)/?$")


class NotFound(UsageError):
    """The server has no such thing, or hides it from this user."""


class Refused(UsageError):
    """The server wants another login."""


class Unavailable(ServiceFault):
    """Trouble that may pass, so that a read is worth another try."""


class _StaleCrumb(Refused):
    pass


class _Crumb(Record):
    crumbRequestField: str
    crumb: str


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Even when told not to follow a redirect, requests reads its whole body and trips over a bad address."""


class Connection:
    def __init__(self, root: str, login: Login) -> None:
        self.root = root
        self.login = login
        self._cookies = RequestsCookieJar()  # a crumb is good only with its session's cookie
        self._crumb: dict[str, str] | None = None

    @classmethod
    def configured(cls) -> "Connection":
        login = Login.from_environment()
        if not login.server:
            raise UsageError("set JENKINS_URL to the server's address, and JENKINS_USER and JENKINS_TOKEN to log in")
        return cls(str(login.server), login)

    @contextmanager
    def get(self, path: str, headers: Mapping[str, str] | None = None) -> Iterator[requests.Response]:
        """One try. Redirects are followed here, since requests would keep the login for any path of the host."""
        url = self.root + path
        for _ in range(_REDIRECTS):
            with self._exchange("GET", url, headers or {}) as response:
                if not response.is_redirect:
                    yield response
                    return
                url = self._destination(response)
        raise ServiceFault(f"{SafeUrl.of(self.root + path)} redirects without end")

    def read(self, kind: type[R], path: str, tree: str = "") -> R:
        """The `api/json` under `path`."""
        return self.read_json(kind, f"{path}api/json{tree and '?tree='}{tree}")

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
        except _StaleCrumb:  # refused before anything was done
            self._crumb = None
            return self._post(path, data)

    def _post(self, path: str, data: bytes | Mapping[str, str] | None) -> requests.Response:
        headers = self._crumb_header() | ({"Content-Type": "text/xml; charset=utf-8"} if type(data) is bytes else {})
        try:
            with self._exchange("POST", self.root + path, headers, data) as response:
                moved = SafeUrl.of(self._destination(response)) if response.is_redirect else None
                if moved and response.status_code not in (302, 303):
                    raise UsageError(f"{self.root} has moved: it redirects to {moved}. Correct JENKINS_URL.")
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
        with _explaining(url), _Session() as session:
            session.auth = lambda request: request  # or requests takes a login from ~/.netrc
            if self.login.covers(url):
                session.cookies = self._cookies
                if pair := self.login.pair():
                    session.auth = requests.auth.HTTPBasicAuth(*pair)
            with session.request(
                method, url, headers=headers, data=data, timeout=TIMEOUT, stream=True, allow_redirects=False
            ) as response:
                if response.status_code >= 400:
                    raise self._failure(url, response)
                yield response

    def _destination(self, response: requests.Response) -> str:
        url = ""
        with suppress(ValueError):
            url = urljoin(response.url, response.headers["Location"])
        if not (place := SafeUrl.of(url)):
            raise ServiceFault(f"{SafeUrl.of(response.url)} redirects to something that is no HTTP address")
        if _SIGN_IN.search(place.path) and not _SIGN_IN.search(response.url):  # an artifact may be named so
            raise Refused(f"{SafeUrl.of(response.url)} wants a login. {self.login.explain_refusal(response.url, 401)}")
        return url

    def _failure(self, url: str, response: requests.Response) -> Exception:
        status = response.status_code
        said = self._complaint(response)
        text = f"{SafeUrl.of(url)} answered {status} {responses.get(status, '')}".rstrip() + (said and f" ({said})")
        if status == 403 and "No valid crumb" in said:
            return _StaleCrumb(f"{text}. Set JENKINS_TOKEN to an API token, which needs no crumb.")
        if status in (401, 403):
            return Refused(f"{text}. {self.login.explain_refusal(url, status)}")
        if status in (408, 429) or status >= 500:
            return Unavailable(text)
        return NotFound(text) if status == 404 else UsageError(text) if status in (400, 409) else ServiceFault(text)

    def _complaint(self, response: requests.Response) -> str:
        """The one line of an error page that says something. A 401's may repeat the login."""
        page = next(response.iter_content(1 << 16), b"").decode(errors="replace")
        known = r"No valid crumb[^<\n]*|is missing the [\w/ ]+ permission|Illegal choice[^<\n]*|is not parameterized"
        found = re.search(known, page)
        said = response.headers.get("X-Error") or (html.unescape(found[0]) if found else "")
        said = said.replace(self.login.token, "****") if self.login.token else said
        return "" if response.status_code == 401 else printable(said)[:200]

    def not_found(self, what: str) -> NotFound:
        """Jenkins answers 404 for what the user may not see, too."""
        anonymous = not (self.login.covers(self.root) and self.login.user)
        hint = f" {self.login.explain_refusal(self.root, 403)}" if anonymous else ""
        return NotFound(f"{what}, or it is hidden from this user.{hint}")


@contextmanager
def _explaining(url: str) -> Iterator[None]:
    """The libraries' own messages quote the query, which for S3 is a signature."""
    place = SafeUrl.of(url)
    try:
        yield
    except requests.exceptions.SSLError as error:
        raise ServiceFault(
            f"cannot set up TLS with {place}: {_cause(error)}. For a private authority, set REQUESTS_CA_BUNDLE."
        ) from None
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise Unavailable(f"no whole answer from {place}: {_cause(error)}") from None


def _cause(error: BaseException | None) -> str:
    while error:
        if isinstance(error, TimeoutError):
            return "it timed out"
        if isinstance(error, OSError) and isinstance(error.strerror, str):
            return error.strerror
        error = error.__cause__ or error.__context__
    return "the reply was cut short"


def printable(text: str) -> str:
    """A server's text, unable to steer a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def pause(seconds: float, deadline: Deadline | None = None) -> None:
    deadline, end = deadline or Deadline(), time.monotonic() + seconds
    while time.monotonic() < end:
        deadline.sleep_briefly()


def retrying(read: Callable[[], T], deadline: Deadline | None = None) -> T:
    for seconds in PAUSES:
        try:
            return read()
        except Unavailable:
            pause(seconds, deadline)
    return read()
