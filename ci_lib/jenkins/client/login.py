"""The configured server, and which addresses belong to it."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from urllib3.util import parse_url

from ci_lib.errors import UsageError

_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class SafeUrl:
    """An HTTP address without its login, query and fragment, any of which may hold a secret."""

    origin: str
    path: str

    def __str__(self) -> str:
        return self.origin + self.path

    @classmethod
    def of(cls, url: str) -> "SafeUrl | None":
        """Return None for anything that is no HTTP address."""
        try:
            # This is the parser that also decides where requests connects.
            parts = parse_url(url)
        except ValueError:
            return None
        if parts.scheme not in _DEFAULT_PORTS or not parts.host:
            return None
        origin = f"{parts.scheme}://{parts.host}"
        if parts.port not in (None, _DEFAULT_PORTS[parts.scheme]):
            origin += f":{parts.port}"
        return cls(origin, parts.path or "/")

    def contains(self, other: "SafeUrl") -> bool:
        """Return whether the other address lies at or beneath this one, whose path must end in a slash."""
        # A servlet container also reads `..;` and `%2e%2e` as a step up.
        steps_up = re.search(r"[/\\]\.\.([/\\;]|$)", unquote(other.path))
        return self.origin == other.origin and f"{other.path}/".startswith(self.path) and not steps_up


@dataclass(frozen=True)
class Login:
    """A user and their token, and the only server that these may be sent to."""

    server: SafeUrl | None
    user: str
    token: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> "Login":
        return cls(
            server=_configured_server(),
            user=os.environ.get("JENKINS_USER", "").strip(),
            token=os.environ.get("JENKINS_TOKEN", "").strip(),
        )

    def covers(self, url: str) -> bool:
        """Return whether a request to this URL may carry the login."""
        address = SafeUrl.of(url)
        return self.server is not None and address is not None and self.server.contains(address)

    def basic_auth(self) -> tuple[bytes, bytes] | None:
        """Return the user and the token, or None for an anonymous login."""
        if not self.user and not self.token:
            return None
        if not self.user or not self.token:
            unset_variable = "JENKINS_TOKEN" if self.user else "JENKINS_USER"
            raise UsageError(f"{unset_variable} is not set; the user and token go together")
        return os.fsencode(self.user), os.fsencode(self.token)

    def explain_refusal(self, url: str, status: int) -> str:
        """Return what the user can do about a refusal with this HTTP status."""
        if not self.covers(url):
            configured = f"is {self.server}" if self.server else "is not set"
            return f"It was asked anonymously: the login goes only to the server in JENKINS_URL, which {configured}."
        if not self.user:
            return "It was asked anonymously. Set JENKINS_USER, and JENKINS_TOKEN to an API token of that user."
        if status == 401:
            return "It does not accept JENKINS_USER and JENKINS_TOKEN. Make a token at /me/security on the server."
        return "The user in JENKINS_USER lacks a permission for this."


def _configured_server() -> SafeUrl | None:
    url = os.environ.get("JENKINS_URL", "").strip()
    if not url:
        return None
    address = SafeUrl.of(url)
    if address is None:
        raise UsageError("JENKINS_URL must look like https://jenkins.example.com/")
    if parse_url(url).auth:
        raise UsageError("JENKINS_URL holds a login", hint="Put that in JENKINS_USER and JENKINS_TOKEN.")
    return SafeUrl(address.origin, address.path.rstrip("/") + "/")
