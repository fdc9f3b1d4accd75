"""The packages that are installed for a Python of the host."""

import hashlib
import os
from pathlib import Path

from ci_lib.system.cancellation import Deadline

LIST_SEARCH_PATH = "import sys; print(':'.join(sys.path))"
# These lines of a package's RECORD depend on where and how it was installed.
_UNSTEADY_PARTS = (b"../", b".dist-info/", b"__pycache__/")


def installed_packages(search_path: str, deadline: Deadline) -> list[str]:
    """Return the name, the version and a digest of each package in the folders that `LIST_SEARCH_PATH` printed."""
    packages = []
    for folder in filter(os.path.isabs, search_path.strip().split(":")):
        for path in sorted(Path(folder).glob("*.*-info")):
            deadline.check()
            packages.append(f"{path.name} {_digest_of_record(path / 'RECORD')}")
    return packages


def _digest_of_record(record: Path) -> str:
    """Return a digest of the hashes of a package's files. Two builds for different GPUs may have one version."""
    if not os.access(record, os.R_OK):
        return ""
    lines = [line for line in record.read_bytes().splitlines() if not any(part in line for part in _UNSTEADY_PARTS)]
    return hashlib.sha256(b"\n".join(sorted(lines))).hexdigest()
