"""Reads a benchmark's script to learn which problem its call of `ckProfiler gemm` will name in its summary."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from string import Template

from ci_lib.perf.formats.ck_lines import problem_name

_GEMM_CALL = re.compile(
    r"\bgemm(?P<split_k>_splitk)?"
    # Only gemm_splitk has the mixed datatypes.
    r"\s+(?P<datatype>(?(split_k)[0-5]|[0-3]))"
    r"\s+(?P<layout>[0-3])"
    # Four switches that do not change the problem: verify, initialise, log and time.
    r"(?:\s+\S+){4}"
    r"(?P<sizes>(?:\s+-?\d{1,18}\b){6})"
)
_LINE_CONTINUATION_OR_QUOTE = re.compile(r"\\\n|[\"']")
_COMMENT_LINE = re.compile(r"(?m)^\s*#.*")

# ckProfiler's arguments give a datatype and a layout by their positions in these. The last two datatypes mix fp8
# with fp16, and a summary names only the type of the result.
_DATATYPES = ("f32", "f16", "bf16", "int8", "f16", "f16")
_LAYOUTS = ("RowMajor", "ColumnMajor")
_SIZE_LABELS = ("M", "N", "K", "StrideA", "StrideB", "StrideC")


@dataclass(frozen=True)
class Problem:
    """One matrix multiplication, C = A * B."""

    datatype: str
    a_layout: str
    b_layout: str
    # M, N, K, and the strides of A, B and C.
    sizes: tuple[int, ...]

    @property
    def name(self) -> str:
        """The name that this problem's result has when it is read from ckProfiler's output."""
        return problem_name(self.datatype, self.a_layout, self.b_layout, *self.sizes)

    @property
    def sort_key(self) -> str:
        """The text that CK sorts the columns of its gemm table by."""
        sizes = "".join(f"{label}={size}" for label, size in zip(_SIZE_LABELS, self.sizes, strict=True))
        return f"{self.datatype}ALayout={self.a_layout}BLayout={self.b_layout}{sizes}"


def problem_of(script: str, variables: Mapping[str, str]) -> Problem | None:
    """Return the problem of a script's call of `ckProfiler gemm`, or None unless it spells out exactly one.

    The script is only read, never run.
    """
    text = Template(script).safe_substitute(variables)
    text = _LINE_CONTINUATION_OR_QUOTE.sub("", text)
    text = _COMMENT_LINE.sub("", text)
    calls = list(_GEMM_CALL.finditer(text))
    if len(calls) != 1:
        return None
    return _problem_in(calls[0])


def _problem_in(call: re.Match[str]) -> Problem:
    m, n, k, stride_a, stride_b, stride_c = map(int, call["sizes"].split())
    # The layout argument holds two bits: the high one is for A, and the low one for B.
    a_is_column_major, b_is_column_major = divmod(int(call["layout"]), 2)

    # A negative stride asks for a matrix without padding.
    if stride_a < 0:
        stride_a = m if a_is_column_major else k
    if stride_b < 0:
        stride_b = k if b_is_column_major else n
    if stride_c < 0:
        stride_c = n

    return Problem(
        datatype=_DATATYPES[int(call["datatype"])],
        a_layout=_LAYOUTS[a_is_column_major],
        b_layout=_LAYOUTS[b_is_column_major],
        sizes=(m, n, k, stride_a, stride_b, stride_c),
    )
