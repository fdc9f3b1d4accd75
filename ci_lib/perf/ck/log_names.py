"""The names that CK's scripts give their logs."""

import re

# Since 2024 a name may end with the GPU's architecture. An ordinary build of 2024 marked its grouped convolutions.
_SUFFIX = re.compile(r"_gfx[\w-]+\Z|(?<=grouped_conv_fwd)_fp16\Z|(?<=_bwd_data)_fp16\Z|(?<=_bwd_weight)_fp16\Z")


def suite_in(name: str) -> str:
    """Return the suite of a log that is called perf_<name>.log."""
    return _SUFFIX.sub("", name)
