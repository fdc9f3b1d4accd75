"""The configured server, and which addresses belong to it."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from urllib3.util import parse_url

from ci_lib.errors import UsageError

_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class SafeUrl:
    """An HTTP address without its login, query and fragment, any of which may hold a secret."""

    origin: str
    path: str

    def __str__(self) -> str:
        return self.origin + self.path

    @classmethod
    def of(cls, url: str) -> "SafeUrl | None":
        try:
            parts = parse_url(url)  # the parser that also decides where requests connects
        except ValueError:
            return None
        if parts.scheme not in _PORTS or not parts.host:
            return None
        port = "" if parts.port in (None, _PORTS[parts.scheme]) else f":{parts.port}"
        return cls(f"{parts.scheme}://{parts.host}{port}", parts.path or "/")

    def holds(self, other: "SafeUrl") -> bool:
        # A servlet container also reads `..;` and `%2e%2e` as a step up.
        steps_up = re.search(r"[/\\]\.\.([/\\;]|$)", unquote(other.path))
        return self.origin == other.origin and f"{other.path}/".startswith(self.path) and not steps_up


@dataclass(frozen=True)
class Login:
    server: SafeUrl | None
    user: str
    token: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> "Login":
        url, user, token = (os.environ.get(f"JENKINS_{name}", "").strip() for name in ("URL", "USER", "TOKEN"))
        place = SafeUrl.of(url)
        if url and not place:
            raise UsageError("JENKINS_URL must look like https://jenkins.example.com/")
        if url and parse_url(url).auth:
            raise UsageError("JENKINS_URL holds a login. Put that in JENKINS_USER and JENKINS_TOKEN.")
        return cls(place and SafeUrl(place.origin, place.path.rstrip("/") + "/"), user, token)

    def covers(self, url: str) -> bool:
        place = SafeUrl.of(url)
        return bool(self.server and place and self.server.holds(place))

    def pair(self) -> tuple[bytes, bytes] | None:
        if bool(self.user) != bool(self.token):
            raise UsageError(f"JENKINS_{'TOKEN' if self.user else 'USER'} is not set; the user and token go together")
        return (os.fsencode(self.user), os.fsencode(self.token)) if self.user else None

    def explain_refusal(self, url: str, status: int) -> str:
        if not self.covers(url):
            configured = f"is {self.server}" if self.server else "is not set"
            return f"It was asked anonymously: the login goes only to the server in JENKINS_URL, which {configured}."
        if not self.user:
            return "It was asked anonymously. Set JENKINS_USER, and JENKINS_TOKEN to an API token of that user."
        if status == 401:
            return "It does not accept JENKINS_USER and JENKINS_TOKEN. Make a token at /me/security on the server."
        return "The user in JENKINS_USER lacks a permission for this."
