"""`case_names: ck`: how the history knows the calls of CK's benchmark scripts.

Such a benchmark has one axis, CALL, whose values are a program's arguments. The first ck template listed the same calls
by axes such as DTYPE and SHAPE, and users' histories hold them under those. So a call that this template could have
made is still known by those axes, and any other by CALL. None of these names can change.
"""

import re
from dataclasses import replace

from ci_lib.config.benchmarks import CALL_AXIS
from ci_lib.perf.cases import Case
from ci_lib.perf.formats.model import Row

# ckProfiler's four switches. A series is the same whether or not its calls verify their results.
_TIMED = "[01] 1 0 1"
_DATATYPE_AND_LAYOUT = r"(?P<DTYPE>\d) (?P<LAYOUT>\d)"
# A convolution whose filter, image, stride and padding are the same in both directions.
_SQUARE_CONVOLUTION = (
    r"(?P<LAYER_k>\d+) (?P<LAYER_c>\d+) (?P<LAYER_filter>\d+) (?P=LAYER_filter) (?P<LAYER_image>\d+) (?P=LAYER_image)"
    r" (?P<LAYER_stride>\d+) (?P=LAYER_stride) 1 1 (?P<LAYER_padding>\d+)(?: (?P=LAYER_padding)){3}"
)
_RESNET_CALL = rf"conv_fwd_bias_(?P<LAYER_fusion>\w+) 1 1 1 1 {_TIMED} (?P<N>\d+) {_SQUARE_CONVOLUTION}"

# Each group is an axis. Groups such as LAYER_k and LAYER_c are the words of one axis, in that order.
_CALLS_WITH_AXES = {
    "gemm": rf"gemm {_DATATYPE_AND_LAYOUT} {_TIMED} (?P<SHAPE>.+)",
    "onnx_gemm": rf"gemm (?P<DTYPE>\d) 0 {_TIMED} (?P<M>\d+) (?P<NK>\d+ \d+) -1 -1 -1",
    "batched_gemm": (
        rf"batched_gemm {_DATATYPE_AND_LAYOUT} {_TIMED} (?P<SHAPE_sizes>(?:\S+ ){{5}}\S+) -1 -1 -1 (?P<SHAPE_batch>\d+)"
    ),
    "grouped_gemm": rf"grouped_gemm 1 (?P<LAYOUT>\d) {_TIMED} (?P<SHAPES>.+)",
    "gemm_bilinear": rf"gemm_bilinear 1 (?P<LAYOUT>\d) {_TIMED} (?P<SHAPE>.+) 1 1",
    "splitK_gemm": rf"gemm_splitk {_DATATYPE_AND_LAYOUT} {_TIMED} (?P<SHAPE>.+) 4",
    "splitK_gemm_verify": rf"gemm_splitk {_DATATYPE_AND_LAYOUT} [01] 1 0 0 (?P<SHAPE>.+) 4",
    "resnet50_N256": _RESNET_CALL,
    "resnet50_N4": _RESNET_CALL,
    "conv_fwd": rf"conv_fwd (?P<DTYPE>\d) 1 {_TIMED} 2 1 256 {_SQUARE_CONVOLUTION}",
    "conv_bwd_data": rf"conv_bwd_data (?P<DTYPE>\d) 1 {_TIMED} 2 1 256 {_SQUARE_CONVOLUTION}",
    "reduction": r"reduce --half -D (?P<SHAPE>\S+ -R \S+) (?P<OP>-O .+) -v [01] 2 10",
}

# These suites run CK Tile's examples, and not ckProfiler.
_TILE_SUITE_PREFIXES = ("fmha_", "tile_gemm_")


def naming_axes(suite: str, call: str) -> Case:
    """Return the axes that the history knows a call by."""
    pattern = _CALLS_WITH_AXES.get(suite)
    match = re.fullmatch(pattern, call) if pattern else None
    if match is None:
        return {CALL_AXIS: call}

    words_by_axis: dict[str, list[str]] = {}
    for group, words in match.groupdict().items():
        axis, _, _ = group.partition("_")
        words_by_axis.setdefault(axis, []).append(words)
    return {axis: " ".join(words) for axis, words in words_by_axis.items()}


def history_row(suite: str, row: Row) -> Row:
    """Return the result of a call as the history knows it.

    A result of CK Tile is known by its call alone. The settings that its line names change from one version of CK to
    the next, and CK's tables do not have them.
    """
    if suite.startswith(_TILE_SUITE_PREFIXES):
        return replace(row, name="")
    return row
