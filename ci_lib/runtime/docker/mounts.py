"""The mounts of a stage's container."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

import docker.types

from ci_lib.config.containers import Container, Mount
from ci_lib.errors import ConfigurationFault, SetupFault
from ci_lib.runtime.base import CONTAINER_WORKSPACE
from ci_lib.system import files
from ci_lib.workspace.folder import StageFolder

# A container sees the stage's workspace and its inputs under these names.
WORKSPACE = CONTAINER_WORKSPACE
INPUTS = "/ci-lib"
# enter.sh hands the workspace to another user under this second name, which has none of the stage's mounts in it.
_WORKSPACE_WITHOUT_MOUNTS = "/.ci-lib-workspace"


def mounts_of(options: Container, stage_folder: StageFolder) -> list[Mount]:
    mounts = [
        bind(stage_folder.workspace, WORKSPACE),
        bind(stage_folder.inputs, INPUTS, read_only=True),
        *(options.mounts or ()),
    ]
    if options.user:
        mounts.append(bind(stage_folder.workspace, _WORKSPACE_WITHOUT_MOUNTS))
    return mounts


def bind(source: Path, target: str, *, read_only: bool = False) -> Mount:
    # A real path need not pass the checks for text in ci.yaml.
    return Mount.model_construct(source=str(source), target=target, read_only=read_only)


@contextmanager
def as_engine_takes_them(mounts: Sequence[Mount], *, is_podman: bool) -> Iterator[list[docker.types.Mount]]:
    """Yield the mounts in the form of the engine's API. They are valid until the block ends."""
    with ExitStack() as links:
        if is_podman:
            mounts = [_without_comma(mount, links) for mount in mounts]
        yield [docker.types.Mount(mount.target, mount.source, "bind", mount.read_only) for mount in mounts]


def _without_comma(mount: Mount, links: ExitStack) -> Mount:
    """Return the mount with a link for its source if need be. Podman reads a mount as a line of CSV, unquoted."""
    if _has_csv_syntax(mount.target):
        raise ConfigurationFault(
            f"Podman cannot mount at {mount.target}", hint="Choose a target without a comma or a quotation mark."
        )
    if not _has_csv_syntax(mount.source):
        return mount
    link = Path(links.enter_context(tempfile.TemporaryDirectory(prefix="ci-lib-")), "source")
    link.symlink_to(mount.source)
    return bind(link, mount.target, read_only=mount.read_only)


def _has_csv_syntax(path: str) -> bool:
    return any(character in path for character in ',"\n')


@contextmanager
def refusing_missing_sources(options: Container, *, is_podman: bool) -> Iterator[None]:
    """Raise a fault if a source is missing, for which the block's container would get a new, empty folder.

    Docker refuses such a mount itself. It is left to do so, since it may have a source that this process, in a
    container of its own, cannot see.
    """
    missing_sources = [mount.source for mount in options.mounts or () if _is_missing(mount.source)]
    if missing_sources and is_podman:
        raise _missing_source_fault(missing_sources[0])
    try:
        yield
    finally:
        made_up_sources = [source for source in missing_sources if os.path.exists(source)]
        for source in made_up_sources:
            # The next run would take the folder for the real one.
            with suppress(OSError):
                os.rmdir(source)
    if made_up_sources:
        raise _missing_source_fault(made_up_sources[0])


def _is_missing(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        # The engine may well enter a folder that this user may not.
        return not isinstance(error, PermissionError)
    return False


def _missing_source_fault(source: str) -> SetupFault:
    return SetupFault(f"cannot mount {source}: it does not exist", hint="Create it, or correct container.mounts.")


def make_mount_points(options: Container, workspace: Path) -> None:
    """Make the mount points that lie in the workspace. The engine would make them, and their folders, as root."""
    for mount in options.mounts or ():
        target = PurePosixPath(mount.target)
        if not target.is_relative_to(WORKSPACE):
            continue
        mount_point = workspace / target.relative_to(WORKSPACE)
        # If something is in the way, the engine will say what it is.
        with suppress(OSError):
            if not files.is_inside(mount_point, workspace) or mount_point.exists():
                continue
            mount_point.parent.mkdir(parents=True, exist_ok=True)
            if Path(mount.source).is_dir():
                mount_point.mkdir()
            else:
                mount_point.touch()
