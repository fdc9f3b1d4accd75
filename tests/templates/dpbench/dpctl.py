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
        # The real runtime says this on an AMD processor.
        print("SYCL CPU RT Warning: Unknown host CPU.", file=sys.stderr)
        self.name = _processor() if kind == "cpu" else os.getenv("CARD", "Synthetic GPU")


def _processor():
    model = re.search(r"model name\s*:(.+)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else platform.machine()
