"""Tells which tags name a version of a project, and which Debian version that is."""

import re
from collections.abc import Sequence

_NUMBERED = re.compile(r"(?P<release>[0-9]+(?:\.[0-9]+)*)(?:-(?P<prerelease>[A-Za-z0-9][A-Za-z0-9.-]*))?")


def version_of_tag(tag: str, prefixes: Sequence[str] | None) -> str | None:
    """Return "1.2.3~rc1" for the tag v1.2.3-rc1, or None if the tag names no version.

    Without prefixes, a tag either starts with "v", or is a number with a dot in it, which a date is not.
    """
    if prefixes is None:
        prefixes = [""] if re.match(r"[0-9]+\.", tag) else ["v"]
    for prefix in prefixes:
        match = _NUMBERED.fullmatch(tag.removeprefix(prefix))
        if match and tag.startswith(prefix):
            return _debian_version(match["release"], match["prerelease"])
    return None


def _debian_version(release: str, prerelease: str | None) -> str:
    if not prerelease:
        return release
    # To dpkg, a hyphen would start the packager's revision, which sorts after the release.
    return f"{release}~{prerelease.replace('-', '.')}"
