"""CK's own script for grouped_conv_fwd swaps two arguments, and so measures layout 0 with long indices.

The ck template makes the calls that the script means to make. CK's logs and tables hold the results of the swapped
calls, which use other kernels, and must not join the template's series.
"""

import re
from collections.abc import Sequence

from ci_lib.perf.formats.model import Row

SWAPPED_SUITE = "grouped_conv_fwd"

_MEANT_CALL = re.compile(r"\A(?P<start>grouped_conv_fwd \d+) (?P<layout>\d+) 0 ")
_INPUT_STRIDES = re.compile(r"input: dim \d, lengths \{[^}]*\}, strides \{(?P<group>\d{1,18}), (?P<image>\d{1,18}),")


def as_swapped(call: str) -> str:
    """Return the call that CK's script makes in place of this one. A call of any other operation stays as it is."""
    return _MEANT_CALL.sub(r"\g<start> 0 \g<layout> ", call)


def shows_mended_script(rows: Sequence[Row]) -> bool:
    """Return whether a log's tensors have layout 1, in which the groups lie within each image."""
    for row in rows:
        if strides := _INPUT_STRIDES.match(row.identity):
            return int(strides["group"]) < int(strides["image"])
    return False
