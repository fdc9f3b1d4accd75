"""A stand-in for a build of ONNX Runtime. The variable FLAW says what is wrong with it, and RELEASE which it is."""

import os
from pathlib import Path

FLAW = os.environ.get("FLAW")
__version__ = os.environ.get("RELEASE", "1.32")


class InferenceSession:
    def __init__(self, path, providers):
        self.model = Path(path).read_text()
        has_rocm = __version__ == "1.22"
        self._providers = [name for name in providers if has_rocm or name != "ROCMExecutionProvider"]
        if FLAW == "no provider":
            self._providers = []

    def get_providers(self):
        return [*self._providers, "CPUExecutionProvider"]
