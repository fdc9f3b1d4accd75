"""The prefix: the folder into which a stage on the host unpacks its packages, in place of installing them."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ci_lib.errors import SetupFault
from ci_lib.packages import deb
from ci_lib.system import walking
from ci_lib.workspace.folder import StageFolder

# Each search path gets the folders that match these globs, in each place where a package may have put them.
_SEARCH_PATH_GLOBS = {
    "PATH": ("bin", "sbin"),
    "LD_LIBRARY_PATH": ("lib", "lib64", "lib/*-linux-*"),
}
# These characters separate the folders of a search path, so no folder in one can have them in its name.
_SEARCH_PATH_SEPARATORS = ":;"

# The arguments are the deb, the first byte and the size of its data archive, the prefix, and options for tar.
_UNPACK_SCRIPT = 'tail -c "+$2" "$1" | head -c "$3" | tar -x --no-same-owner -C "$4" "${@:5}" -f -'


@contextmanager
def make_prefix(stage_folder: StageFolder) -> Iterator[Path]:
    """Make the stage's prefix, and yield a name for it that a search path can hold."""
    prefix = stage_folder.root / "prefix"
    prefix.mkdir()
    if not any(separator in str(prefix) for separator in _SEARCH_PATH_SEPARATORS):
        yield prefix
        return
    with tempfile.TemporaryDirectory(prefix="ci-lib-") as folder:
        second_name = Path(folder, "prefix")
        second_name.symlink_to(prefix)
        yield second_name


def unpack_command(deb_path: Path, prefix: Path) -> list[str]:
    """Return the command that unpacks a deb's files into the prefix. It needs no dpkg."""
    data = deb.data_member(deb_path)
    # tail counts bytes from 1.
    first_byte = data.offset + 1
    command = ["bash", "-c", _UNPACK_SCRIPT, "unpack", str(deb_path), str(first_byte), str(data.size), str(prefix)]
    if not data.decompressor:
        return command
    if not shutil.which(data.decompressor):
        raise SetupFault(
            f"{data.decompressor} is not installed, and {deb_path.name} is compressed with it",
            hint="Install it on this machine.",
        )
    return [*command, "-I", data.decompressor]


def redirect_absolute_links(prefix: Path) -> None:
    """Make each link to a file of the packages lead to that file, and not to this machine's own at the same path."""
    paths = [prefix / entry.name for entry in walking.walk(prefix, on_error=walking.ignore_error)]
    targets = {path: os.readlink(path) for path in paths if path.is_symlink()}
    for link, target in targets.items():
        target_in_prefix = prefix / target.lstrip("/")
        # A folder that the machine has too, such as /usr/lib, would be shared with the packages if they were installed.
        if os.path.isabs(target) and os.path.lexists(target_in_prefix) and not os.path.isdir(target):
            link.unlink()
            link.symlink_to(target_in_prefix)


def search_path_folders(prefix: Path) -> dict[str, list[str]]:
    """Return the name of each search path, with the folders of the prefix that belong at its front."""
    candidates = [*sorted(prefix.glob("opt/*")), prefix / "usr/local", prefix / "usr", prefix]
    install_roots = [root for root in candidates if root.is_dir()]
    folders = {name: _folders_matching(patterns, install_roots) for name, patterns in _SEARCH_PATH_GLOBS.items()}
    folders["CMAKE_PREFIX_PATH"] = [str(root) for root in install_roots]
    return folders


def _folders_matching(patterns: Sequence[str], install_roots: Sequence[Path]) -> list[str]:
    paths = []
    for root in install_roots:
        for pattern in patterns:
            paths += sorted(root.glob(pattern))
    return [str(path) for path in paths if path.is_dir()]
