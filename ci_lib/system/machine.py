"""What this machine is called, and which of its folders other machines may have too."""

import os
import socket
from pathlib import Path

_MOUNTS = Path("/proc/self/mountinfo")
# Each stands for its variants too, as "nfs" does for "nfs4", and "fuse" for "fuse.sshfs".
_SHARED_FILE_SYSTEMS = ("9p", "afs", "beegfs", "ceph", "cifs", "fuse", "gpfs", "lustre", "nfs", "smb", "virtiofs")


def node_name() -> str:
    """Return this machine's name in Jenkins, or its host name outside Jenkins."""
    return os.environ.get("NODE_NAME") or socket.gethostname()


def is_on_shared_file_system(path: Path) -> bool:
    """Return whether the path is on a kind of file system that other machines may mount too."""
    device = path.stat().st_dev
    device_text = f"{os.major(device)}:{os.minor(device)}"
    for mount in _MOUNTS.read_text(errors="replace").splitlines():
        place, _, source = mount.partition(" - ")
        if place.split()[2] == device_text:
            return source.startswith(_SHARED_FILE_SYSTEMS)
    return False
