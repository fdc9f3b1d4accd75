"""Benchmark logs as files: what each says of itself, and where its cases lie."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ci_lib.errors import UsageError
from ci_lib.perf.cases import CASE_MARK, EXIT_MARK, HEADER_MARK, case_text
from ci_lib.perf.formats.ck_header import read_header
from ci_lib.perf.formats.model import Row
from ci_lib.perf.formats.text import Text
from ci_lib.system import files

_HEAD = 1 << 14
_BLOCK = 1 << 20
_OWN_HEADER = re.compile(rf"(?m)^{HEADER_MARK}(.*)")


@dataclass(frozen=True)
class Result:
    """A row, and the case that gave it. That is empty if there are none, or if it is not known."""

    case: str
    row: Row


@dataclass(frozen=True)
class Section:
    """The bytes that one case printed."""

    case: str
    start: int
    end: int
    status: int = 0


@dataclass(frozen=True)
class LogFile:
    path: Path
    benchmark: str
    stage: str | None = None
    gpu: str | None = None
    branch: str | None = None
    node: str | None = None
    by_ck: bool = False
    sections: tuple[Section, ...] = ()  # only ci-lib's own logs have them

    def digest(self) -> str:
        return files.sha256_of(self.path)


def open_log(path: Path) -> LogFile:
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is {'a folder' if path.is_dir() else 'a pipe or a device'}, not a log")
    try:
        with path.open("rb") as file:
            return _described(path, file)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _described(path: Path, file: BinaryIO) -> LogFile:
    head, benchmark = "".join(Text(path, end=_HEAD).blocks()), path.stem.removeprefix("perf_")
    if own := _OWN_HEADER.search(head):
        said = _mark_data(path, own[1])
        stage, gpu, branch = (said.get(key) or None for key in ("stage", "gpu", "branch"))
        return LogFile(path, benchmark, stage, gpu, branch, sections=_sections(path, file))
    if ck := read_header(head):
        return LogFile(path, benchmark, gpu=ck.gpu, branch=ck.branch, node=ck.node, by_ck=True)
    return LogFile(path, benchmark)


def _mark_data(path: Path, text: str) -> dict[str, str]:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or not all(isinstance(value, str) for value in data.values()):
        raise UsageError(f"{path} is damaged: cannot read the mark {text[:80]!r}")
    return data


def _sections(path: Path, file: BinaryIO) -> tuple[Section, ...]:
    marks = list(_offsets(file, f"\n{CASE_MARK}".encode()))
    ends, sections = [*marks[1:], path.stat().st_size], []
    for mark, end in zip(marks, ends, strict=False):
        file.seek(mark + len(CASE_MARK))
        axes = _mark_data(path, file.readline(_BLOCK).decode(errors="replace"))
        start = file.tell()
        tail = file.read(end - file.seek(max(start, end - 100)))
        ended = re.search(rf"(?m)^{EXIT_MARK}(\d+)\s*\Z".encode(), tail)
        sections.append(Section(case_text(axes), start, end, int(ended[1]) if ended else 0))
    return tuple(sections)


def _offsets(file: BinaryIO, needle: bytes) -> Iterator[int]:
    """Of the second byte of each `needle`. Blocks overlap by one byte too few to hold it twice."""
    start = 0
    while True:
        file.seek(start)
        block, at = file.read(_BLOCK + len(needle) - 1), 0
        while at := block.find(needle, at) + 1:
            yield start + at
        if len(block) < _BLOCK:
            return
        start += _BLOCK
