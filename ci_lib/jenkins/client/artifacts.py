"""Choosing among a build's artifacts, and where each may be put."""

from collections.abc import Sequence
from pathlib import Path

from ci_lib.errors import UsageError
from ci_lib.jenkins.client.builds import Build, check_artifact_path
from ci_lib.system import files, globs


def select(build: Build, patterns: Sequence[str]) -> list[str]:
    try:
        for pattern in patterns:
            globs.check_pattern(pattern)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if not (paths := build.artifacts()):
        why = "It is still running." if build.state().building else "It archived none, or they were discarded."
        raise UsageError(f"{build.url} has no artifacts. {why}")
    for pattern in patterns:
        if not pattern.startswith("!") and not any(map(globs.matcher([pattern]), paths)):
            raise UsageError(f"no artifact of {build.url} matches {pattern!r}. With no glob, all are listed.")
    everything = ["*"] if all(pattern.startswith("!") for pattern in patterns) else []
    return list(filter(globs.matcher([*everything, *patterns]), paths)) if patterns else paths


def place_of(path: str, folder: Path) -> Path:
    """The build chose the path, and a fork may have written the build."""
    check_artifact_path(path)
    if not files.is_inside(target := folder / path, folder):
        raise UsageError(f"{path!r} would leave {folder} through a symbolic link")
    if ".git" in path.lower().split("/")[:1]:
        raise UsageError(f"{path!r} would be taken for git's own file. Leave it out with the glob '!/.git'.")
    return target
