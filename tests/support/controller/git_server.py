"""Serves a scenario's repositories on loopback, since Jenkins refuses to check out a local path."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.databases import serving


@contextmanager
def serve_repositories(folder, log):
    """Give the URL of `folder`, under which each repository in it can be read."""
    # `git daemon` would start this program as a child, which would outlive the signal to its parent.
    programs = subprocess.run(["git", "--exec-path"], capture_output=True, text=True, check=True).stdout.strip()
    daemon = [Path(programs) / "git-daemon", "--verbose", "--export-all", f"--base-path={folder}"]

    def command(port):
        return [*daemon, "--listen=127.0.0.1", f"--port={port}"]

    with serving(command, log, "Ready to rumble") as port:
        yield f"git://127.0.0.1:{port}/"
