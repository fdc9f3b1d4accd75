"""A local run's folder."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ci_lib.errors import UsageError
from ci_lib.system import files
from ci_lib.system.locks import Lock, is_held
from ci_lib.workspace.snapshot import STATE_FOLDER

# Keeps the folder out of git and out of workspaces, and shows that its contents may be replaced.
_MARK = "# A run of ci-lib\n*\n"
_PARTIAL = f".{'[0-9a-f]' * 32}.partial"
_CONTENTS = ("run.json", "logs", "artifacts", "packages", "outputs", "report")


@contextmanager
def run_folder(checkout: Path, run_id: str, out: Path | None, *, is_latest: bool = True) -> Iterator[Path]:
    """A folder that holds nothing of an earlier run, and that `.ci-lib/latest` points at if it is a run's own."""
    state = files.make_ignored_folder(checkout / STATE_FOLDER)
    folder = out.resolve() if out else state / "runs" / run_id
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"--out needs a folder, and {out} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    lock = Lock(folder)
    if not lock.try_acquire(create=False):
        raise UsageError(f"another run is writing to {folder}; choose another --out")
    try:
        _claim(folder)
        _clear_partial_files(state)
        if is_latest:
            link = state / f".{uuid.uuid4().hex}.partial"
            link.symlink_to(folder if out else folder.relative_to(state))
            link.replace(state / "latest")
        yield folder
    finally:
        lock.release()


@contextmanager
def room_for_result(folder: Path, stages: int) -> Iterator[None]:
    """Holds the space that `run.json` will need, in case a log fills the disk."""
    reserve = folder / f".{uuid.uuid4().hex}.partial"
    try:
        reserve.write_bytes(os.urandom((64 + 2 * stages) << 10))  # random, as a file system may compress
        yield
    finally:
        reserve.unlink(missing_ok=True)


def _clear_partial_files(state: Path) -> None:
    """A killed run leaves the file that it was writing, under a hidden name."""
    for folder in state.glob("runs/*"):
        with suppress(OSError):
            # A run takes its lock before it writes the mark.
            if not (folder / "run.json").exists() and (folder / ".gitignore").exists() and not is_held(folder):
                for path in list(folder.rglob(_PARTIAL)):
                    path.unlink()


def _claim(folder: Path) -> None:
    mark = folder / ".gitignore"
    if mark.is_file() and mark.read_bytes() == _MARK.encode():
        for name in _CONTENTS:
            files.remove_tree(folder / name)
        for path in folder.glob(_PARTIAL):
            path.unlink()
    elif any(folder.iterdir()):
        raise UsageError(f"{folder} holds files that are not from a run; give --out an empty or a new folder")
    else:
        files.write_text(mark, _MARK)
