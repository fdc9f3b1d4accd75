"""ci-lib's own folders on this machine. `CI_LIB_HOME` moves both."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """For what can be made again."""
    return Path(os.environ.get("CI_LIB_HOME") or platformdirs.user_cache_path("ci-lib")).absolute()


def data_folder() -> Path:
    return Path(os.environ.get("CI_LIB_HOME") or platformdirs.user_data_path("ci-lib")).absolute()
