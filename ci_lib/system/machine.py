"""What this machine is called."""

import os
import socket


def node_name() -> str:
    """Return this machine's name in Jenkins, or its host name outside Jenkins."""
    return os.environ.get("NODE_NAME") or socket.gethostname()
