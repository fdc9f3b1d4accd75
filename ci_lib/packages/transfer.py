"""What packages and outputs share on their way through the run's folder: recording, verifying and copying files."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ci_lib.errors import ServiceFault, StageFailed
from ci_lib.results.run import StoredFile
from ci_lib.system import files
from ci_lib.system.cancellation import Deadline
from ci_lib.workspace.files import shortened_path


def record_of(path: Path, run_folder: Path, deadline: Deadline) -> StoredFile:
    """Return the record by which later stages find and verify a file in the run's folder."""
    sha256 = files.sha256_of(path, deadline.check)
    return StoredFile(path=path.relative_to(run_folder).as_posix(), sha256=sha256, size=path.stat().st_size)


def verified_path(stored: StoredFile, run: Path, deadline: Deadline) -> Path:
    """Return the file's path in the folder `run`. Raise a fault unless it is there, with the recorded hash."""
    path = run / stored.path
    if not files.is_inside(path, run) or not path.is_file():
        raise ServiceFault(f"{stored.path} did not arrive from the stage that made it", hint="Run that stage again.")
    if files.sha256_of(path, deadline.check) != stored.sha256:
        raise ServiceFault(
            f"{stored.path} is damaged: its SHA-256 is not the one recorded when it was made",
            hint="Run the stage that made it again.",
        )
    return path


def copy_file(source: Path, target: Path, deadline: Deadline) -> None:
    """Make a copy that every user may read. It appears only once it is whole."""
    with files.replacing(target) as copy, source.open("rb", buffering=0) as original:
        files.copy_stream(original, copy, deadline.check)
    target.chmod(0o644)


@contextmanager
def failing_on_unreadable_files(subject: str, workspace: Path) -> Iterator[None]:
    """Fail the stage if a file of the workspace is closed, or its path too long. The message starts with `subject`.

    That is no fault of the machine, since such a file would be the same on any other.
    """
    try:
        yield
    except OSError as error:
        if not error.filename or not files.is_inside(Path(error.filename), workspace):
            raise
        name = os.path.relpath(os.path.realpath(error.filename), workspace.resolve())
        if error.errno == errno.ENAMETOOLONG:
            raise StageFailed(
                f"{subject}: the path {shortened_path(name)} is too long for the system",
                hint="Leave it out, or pack its folder with tar in a step.",
            ) from None
        if isinstance(error, PermissionError):
            raise StageFailed(f"{subject}: {name} is not readable") from None
        raise
