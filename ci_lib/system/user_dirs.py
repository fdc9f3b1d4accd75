"""ci-lib's own folders on this machine. `CI_LIB_HOME` moves both."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Return the folder for what can be made again, such as this machine's store."""
    folder = os.environ.get("CI_LIB_HOME") or platformdirs.user_cache_path("ci-lib")
    return Path(folder).absolute()


def data_folder() -> Path:
    """Return the folder for what cannot be made again, such as this machine's history of benchmarks."""
    folder = os.environ.get("CI_LIB_HOME") or platformdirs.user_data_path("ci-lib")
    return Path(folder).absolute()
