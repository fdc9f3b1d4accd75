"""The names of jobs, and the links to them that people paste."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote, unquote

from ci_lib.errors import UsageError
from ci_lib.jenkins.client.login import SafeUrl

_BUILD = re.compile(r"[0-9]{1,10}|last(Stable|Successful|Failed|Unstable|Unsuccessful|Completed)?Build")
# The server's root ends where the first of these begins.
_FIRST_PAGE_SEGMENT = re.compile(r"/(job|view|blue(/rest)?/organizations|(me|user/[^/]+)/my-views)/")
_OWN_VIEWS = re.compile(r"^(me|user/[^/]+)/my-views/")
_BLUE_OCEAN_PAGE = re.compile(
    r"blue/organizations/[^/]+/(?P<job>[^/]+)(?:/detail/(?P<branch>[^/]+)(?:/(?P<build>[^/]+))?)?"
)
_BLUE_OCEAN_REST = re.compile(
    r"blue/rest/organizations/[^/]+(?P<job>(?:/(?:pipelines|branches)/[^/]+)+)(?:/runs/(?P<build>[^/]+))?"
)
_ENCODED_IN_BRANCH_NAME = re.compile(r"(%(?:23|25|2F|3F|5B|5C|5D))")


@dataclass(frozen=True)
class BuildLink:
    root: str
    # The job's folders, then its name.
    job: tuple[str, ...]
    # A number, or a permalink such as "lastBuild".
    build: str


def is_build_name(text: str) -> bool:
    return bool(_BUILD.fullmatch(text))


def branch_job_name(branch: str) -> str:
    """Return what a multibranch project calls the job of a branch."""
    return re.sub(r"[#%/?\[\]\\]", lambda match: f"%{ord(match[0]):02X}", branch)


def job_path(names: Sequence[str]) -> str:
    return "".join(f"job/{quote(name, safe='', errors='surrogateescape')}/" for name in names)


def parse_link(text: str, configured: SafeUrl | None = None) -> BuildLink:
    """Read a link to a job, a build or any of its pages. `configured` is the server in JENKINS_URL."""
    address = SafeUrl.of(text.strip().strip("<>").strip())
    if address is None:
        # The text is not repeated, since it may hold a login.
        raise UsageError("a build's link looks like https://jenkins.example.com/job/NAME/12/")
    path = re.sub("/+", "/", address.path)

    # A server's own prefix may hold a word such as "job", so the search starts behind a prefix that is known.
    search_start = 0
    if configured and configured.contains(address):
        search_start = len(configured.path.removesuffix("/"))
    first_segment = _FIRST_PAGE_SEGMENT.search(path, search_start)
    if first_segment:
        root_length = first_segment.start() + len("/")
        names, build = _job_and_build_in(path[root_length:])
        if names and not any(name in ("", ".", "..") for name in names):
            root = address.origin + path[:root_length]
            return BuildLink(root, tuple(names), build if is_build_name(build) else "lastBuild")
    raise UsageError(f"{address} is not a link to a Jenkins job or build, such as {address.origin}/job/NAME/12/")


def _job_and_build_in(page: str) -> tuple[list[str], str]:
    """Return the job's names, and what stands in the place of a build. Either may be empty."""
    if page.startswith("blue/"):
        return _read_blue_ocean_page(page)
    return _read_classic_page(page)


def _read_classic_page(page: str) -> tuple[list[str], str]:
    segments = _OWN_VIEWS.sub("", page).split("/")
    names = []
    while len(segments) > 1 and segments[0] in ("job", "view"):
        kind, name, *segments = segments
        if kind == "job":
            names.append(_job_name_in(name))
    if not segments:
        return names, ""
    # A full stop or a bracket from the sentence around the link is no part of the number.
    return names, segments[0].rstrip(".,;:)")


def _read_blue_ocean_page(page: str) -> tuple[list[str], str]:
    rest_match = _BLUE_OCEAN_REST.match(page)
    if rest_match:
        # The path alternates between a kind and a name: /pipelines/team/pipelines/library/branches/main.
        segments = rest_match["job"].removeprefix("/").split("/")
        return [_job_name_in(name) for name in segments[1::2]], rest_match["build"] or ""

    page_match = _BLUE_OCEAN_PAGE.match(page)
    if page_match is None:
        return [], ""
    names = re.split("/|%2F", unquote(page_match["job"]))
    branch = _job_name_in(page_match["branch"] or "")
    # In the place of the branch, a plain job has its own name again.
    if branch and branch != names[-1]:
        names.append(branch)
    return names, page_match["build"] or ""


def _job_name_in(segment: str) -> str:
    """Decode a name. A branch's slash is `%252F` in Jenkins' links, and `%2F` once a chat has decoded one."""
    name = ""
    for part in _ENCODED_IN_BRANCH_NAME.split(unquote(segment)):
        is_encoded_already = _ENCODED_IN_BRANCH_NAME.fullmatch(part) is not None
        name += part if is_encoded_already else branch_job_name(part)
    return name
