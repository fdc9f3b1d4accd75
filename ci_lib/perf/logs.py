"""Benchmark logs as files: what a log's header says about it, and where the output of each case lies."""

import bisect
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ci_lib.errors import UsageError
from ci_lib.perf.cases import CASE_MARK, ERRORS_MARK, EXIT_MARK, HEADER_MARK, case_text
from ci_lib.perf.formats.ck_header import LOG_WITHOUT_HEADER, read_header
from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.text import Text
from ci_lib.system import files

# A log's header is looked for in this many bytes at its start.
_HEADER_BYTES = 16 * 1024
# A case's exit status is looked for in this many bytes at the end of its output.
_EXIT_LINE_BYTES = 100
_BLOCK_BYTES = 1024 * 1024

_OWN_HEADER = re.compile(rf"(?m)^{HEADER_MARK}(?P<fields>.*)")
_EXIT_LINE = re.compile(rf"(?m)^{EXIT_MARK}(?P<status>\d+)\s*\Z".encode())


@dataclass(frozen=True)
class CaseResult:
    """A row, and the case that gave it. `case` is empty if the benchmark has no cases, or if the case is unknown."""

    case: str
    row: Row


@dataclass(frozen=True)
class Section:
    """The range of a log's bytes that one case printed, and the exit status of that case."""

    case: str
    start: int
    end: int
    status: int = 0
    # Its standard error, if that is not within the range.
    errors: Text | None = None


@dataclass(frozen=True)
class LogFile:
    """A benchmark's log, with whatever its name and its header tell of where it comes from."""

    path: Path
    benchmark: str
    stage: str | None = None
    gpu: str | None = None
    branch: str | None = None
    node: str | None = None
    # Whether Composable Kernel's own scripts wrote it.
    written_by_ck: bool = False
    # Only the logs that ci-lib wrote mark their cases.
    sections: tuple[Section, ...] = ()

    def digest(self) -> str:
        return files.sha256_of(self.path)


def open_log(path: Path) -> LogFile:
    """Read a log's header and find its cases. The results themselves are left for a format to read."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder, not a log")
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is a pipe or a device, not a log", hint="Save the log to a file first.")
    try:
        with path.open("rb") as file:
            return _describe_log(path, file)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _describe_log(path: Path, file: BinaryIO) -> LogFile:
    benchmark = path.stem.removeprefix("perf_")
    head = "".join(Text(path, end=_HEADER_BYTES).blocks())

    if own_header := _OWN_HEADER.search(head):
        fields = _parse_mark_fields(path, own_header["fields"])
        return LogFile(
            path,
            benchmark,
            stage=fields.get("stage") or None,
            gpu=fields.get("gpu") or None,
            branch=fields.get("branch") or None,
            sections=_find_sections(path, file),
        )
    if ck_header := read_header(head):
        return LogFile(
            path, benchmark, gpu=ck_header.gpu, branch=ck_header.branch, node=ck_header.node, written_by_ck=True
        )
    return LogFile(path, benchmark, written_by_ck=path.name == LOG_WITHOUT_HEADER)


def _parse_mark_fields(path: Path, text: str) -> dict[str, str]:
    """Parse the JSON object that follows a mark."""
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        fields = None
    if isinstance(fields, dict) and all(isinstance(value, str) for value in fields.values()):
        return fields
    raise UsageError(
        f"{path} is damaged: a line that starts with '--- ci-lib' should end with a JSON object of strings, "
        f"but ends with {text[:80]!r}"
    )


def _find_sections(path: Path, file: BinaryIO) -> tuple[Section, ...]:
    mark_offsets = list(_offsets_of_lines(file, CASE_MARK))
    # Each case ends where the next one is marked, and the last at the end of the file.
    end_offsets = [*mark_offsets[1:], path.stat().st_size]
    errors_offsets = list(_offsets_of_lines(file, ERRORS_MARK))
    sections = []
    for mark_offset, end in zip(mark_offsets, end_offsets, strict=False):
        file.seek(mark_offset + len(CASE_MARK))
        rest_of_line = file.readline(_BLOCK_BYTES).decode(errors="replace")
        case = _parse_mark_fields(path, rest_of_line)
        start = file.tell()
        status = _read_exit_status(file, start, end)

        next_errors = bisect.bisect_left(errors_offsets, start)
        if next_errors < len(errors_offsets) and errors_offsets[next_errors] < end:
            errors = Text(path, errors_offsets[next_errors], end)
            sections.append(Section(case_text(case), start, errors.start, status, errors))
        else:
            sections.append(Section(case_text(case), start, end, status))
    return tuple(sections)


def _read_exit_status(file: BinaryIO, start: int, end: int) -> int:
    """Return the exit status that ends this range of the file. A case that ended well has no such line."""
    tail_start = max(start, end - _EXIT_LINE_BYTES)
    file.seek(tail_start)
    exit_line = _EXIT_LINE.search(file.read(end - tail_start))
    if exit_line is None:
        return 0
    return int(exit_line["status"])


def _offsets_of_lines(file: BinaryIO, prefix: str) -> Iterator[int]:
    """Yield the offset of each line, other than the file's first, that starts with `prefix`."""
    needle = f"\n{prefix}".encode()
    # With this overlap a needle that straddles two blocks is found, and none is found twice.
    overlap = len(needle) - 1
    block_offset = 0
    while True:
        file.seek(block_offset)
        block = file.read(_BLOCK_BYTES + overlap)
        newline = block.find(needle)
        while newline >= 0:
            yield block_offset + newline + 1
            newline = block.find(needle, newline + 1)
        if len(block) < _BLOCK_BYTES:
            return
        block_offset += _BLOCK_BYTES
