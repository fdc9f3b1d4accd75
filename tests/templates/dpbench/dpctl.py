"""Stands in for the installed dpctl: `python3 -c` finds it in the workspace. The variable CARD names the GPU."""

import os
import platform
import re
import sys
from pathlib import Path


class SyclDevice:
    def __init__(self, selector):
        backend, kind, _number = selector.split(":")
        if backend not in ("level_zero", "opencl"):
            raise ValueError(f"Could not create a SyclDevice with the selector string '{selector}'")
        get_devices()
        self.name = _processor() if kind == "cpu" else os.getenv("CARD", "Synthetic GPU")


def get_devices():
    # The real runtime says this on a processor that is newer than itself.
    print("SYCL CPU RT Warning: Unknown host CPU.", file=sys.stderr)


def _processor():
    model = re.search(r"model name\s*:(.+)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else platform.machine()
