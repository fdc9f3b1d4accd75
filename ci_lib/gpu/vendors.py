"""The vendors whose cards ci-lib can list. For any other, a stage's own `check` decides."""

from ci_lib.gpu.amd import Amd
from ci_lib.gpu.nvidia import Nvidia
from ci_lib.gpu.vendor import Vendor

VENDORS: dict[str, Vendor] = {"amd": Amd(), "nvidia": Nvidia()}
