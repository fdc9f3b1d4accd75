"""The names of jobs, and the links to them that people paste."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote, unquote

from ci_lib.errors import UsageError
from ci_lib.jenkins.client.login import SafeUrl

_BUILD = re.compile(r"[0-9]{1,10}|last(Stable|Successful|Failed|Unstable|Unsuccessful|Completed)?Build")
_START = re.compile(r"/(job|view|blue(/rest)?/organizations|(me|user/[^/]+)/my-views)/")
_BLUE_PAGE = re.compile(r"blue/organizations/[^/]+/([^/]+)(?:/detail/([^/]+)(?:/([^/]+))?)?")
_BLUE_REST = re.compile(r"blue/rest/organizations/[^/]+((?:/(?:pipelines|branches)/[^/]+)+)(?:/runs/([^/]+))?")


@dataclass(frozen=True)
class Link:
    root: str
    job: tuple[str, ...]
    build: str  # a number or a permalink


def is_build_name(text: str) -> bool:
    return bool(_BUILD.fullmatch(text))


def branch_job_name(branch: str) -> str:
    """What a multibranch project calls the job of a branch."""
    return re.sub(r"[#%/?\[\]\\]", lambda found: f"%{ord(found[0]):02X}", branch)


def job_path(names: Sequence[str]) -> str:
    return "".join(f"job/{quote(name, safe='', errors='surrogateescape')}/" for name in names)


def parse_link(text: str, configured: SafeUrl | None = None) -> Link:
    place = SafeUrl.of(text.strip().strip("<>").strip())
    if not place:  # it is not repeated, since it may hold a login
        raise UsageError("a build's link looks like https://jenkins.example.com/job/NAME/12/")
    path = re.sub("/+", "/", place.path)
    known = len(configured.path) - 1 if configured and configured.holds(place) else 0
    if start := _START.search(path, known):
        rest = path[start.start() + 1 :]
        names, build = _blue_ocean(rest) if rest.startswith("blue/") else _classic(rest)
        if names and not {"", ".", ".."} & set(names):
            root = place.origin + path[: start.start() + 1]
            return Link(root, tuple(names), build if is_build_name(build) else "lastBuild")
    raise UsageError(f"{place} is not a link to a Jenkins job or build, such as {place.origin}/job/NAME/12/")


def _name(segment: str) -> str:
    """A branch's slash is `%252F` in Jenkins' own links, and `%2F` once a browser or a chat has decoded it."""
    parts = re.split(r"(%(?:23|25|2F|3F|5B|5C|5D))", unquote(segment))
    return "".join(part if index % 2 else branch_job_name(part) for index, part in enumerate(parts))


def _classic(path: str) -> tuple[list[str], str]:
    parts = re.sub(r"^(me|user/[^/]+)/my-views/", "", path).split("/")
    names = []
    while len(parts) > 1 and parts[0] in ("job", "view"):
        kind, name, *parts = parts
        if kind == "job":
            names.append(_name(name))
    # A full stop or a bracket from the sentence around the link is no part of the number.
    return names, parts[0].rstrip(".,;:)") if parts else ""


def _blue_ocean(path: str) -> tuple[list[str], str]:
    if found := _BLUE_REST.match(path):
        return [_name(name) for name in found[1].split("/")[2::2]], found[2] or ""
    if not (found := _BLUE_PAGE.match(path)):
        return [], ""
    names = re.split("/|%2F", unquote(found[1]))
    # In the place of the branch, a plain job has its own name again.
    branch = [_name(found[2])] if found[2] and _name(found[2]) != names[-1] else []
    return names + branch, found[3] or ""
