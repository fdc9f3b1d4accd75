"""The lines of `ci-lib doctor`. Each runtime adds its own."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ci_lib.workspace import disk

State = Literal["ok", "absent", "problem"]


@dataclass(frozen=True)
class Check:
    """One thing that this machine has or lacks. It is `absent`, and no `problem`, if only some stages need it."""

    topic: str
    state: State
    detail: str
    remedy: str = ""


def check_disk(topic: str, folder: Path) -> Check:
    free_bytes = shutil.disk_usage(folder).free
    detail = f"{free_bytes / 2**30:,.1f} GB free in {folder}"
    if free_bytes >= disk.minimum_free_bytes():
        return Check(topic, "ok", detail)
    needed_megabytes = disk.minimum_free_bytes() >> 20
    remedy = f"Stages need {needed_megabytes:,} MB. Remove old runs from .ci-lib/runs, or run: docker image prune"
    return Check(topic, "problem", detail, remedy)
