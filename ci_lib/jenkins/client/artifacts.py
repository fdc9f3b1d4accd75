"""Choosing among a build's artifacts, and where each may be put."""

from collections.abc import Sequence
from pathlib import Path

from ci_lib.errors import UsageError
from ci_lib.jenkins.client.builds import Build, check_artifact_path
from ci_lib.system import files, globs


def select(build: Build, patterns: Sequence[str]) -> list[str]:
    """Return the artifacts that the globs match, or all of them if there is no glob."""
    try:
        for pattern in patterns:
            globs.check_pattern(pattern)
    except ValueError as error:
        raise UsageError(str(error)) from None
    paths = build.artifacts()
    if not paths:
        reason = "It is still running." if build.state().building else "It archived none, or they were discarded."
        raise UsageError(f"{build.url} has no artifacts. {reason}")
    if not patterns:
        return paths

    including_patterns = [pattern for pattern in patterns if not pattern.startswith("!")]
    for pattern in including_patterns:
        if not any(map(globs.matcher([pattern]), paths)):
            raise UsageError(f"no artifact of {build.url} matches {pattern!r}. With no glob, all are listed.")
    if not including_patterns:
        # Globs that only exclude mean everything else.
        patterns = ["*", *patterns]
    return list(filter(globs.matcher(patterns), paths))


def download_target(path: str, folder: Path) -> Path:
    """Return where in `folder` an artifact goes. Its path is not trusted, since a fork may have written the build."""
    check_artifact_path(path)
    target = folder / path
    if not files.is_inside(target, folder):
        raise UsageError(f"{path!r} would leave {folder} through a symbolic link")
    first_segment = path.partition("/")[0]
    if first_segment.lower() == ".git":
        raise UsageError(f"{path!r} would be taken for git's own file. Leave it out with the glob '!/.git'.")
    return target
