"""A file's text as its tool printed it, whatever a terminal, Jenkins or an editor has done to it since."""

import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import webencodings

# A pattern for a number. It takes nan and inf too, so that a bad value is found and refused, not passed over.
NUMBER = r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?|nan))"
# The start of every line that ci-lib adds to a benchmark's log.
OWN_MARK = "--- ci-lib "

_CHUNK_BYTES = 128 * 1024
_TAIL_BYTES = 64
# A longer line is read as several.
_LONGEST_LINE = 1024 * 1024

_JENKINS_HIDDEN_NOTE = r"\x1b\[8mha:[^\x1b\n]*"
_ANSI_SEQUENCE = r"\x1b\[[0-?]*[ -/]*[@-~]"
_ESCAPE_SEQUENCE = re.compile(f"{_JENKINS_HIDDEN_NOTE}|{_ANSI_SEQUENCE}")

_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d:\d\d:\d\d(?:\.\d+)?"
# A line that starts with "[2026-01-02T03:04:05.678Z] ", "[03:04:05] ", "2026-01-02T03:04:05Z " or "03:04:05  ".
_TIMESTAMP = re.compile(rf"\n(?:\[(?:{_DATE}[T ])?{_TIME}Z?\] ?|{_DATE}T{_TIME}Z |{_TIME}  ?)")
_TIMESTAMP_PROBE_LENGTH = 1024
# UTF-16 without a byte order mark has single null bytes. A run of them stands where a file has lost its content.
_HOLE = re.compile("\0{4,}")


@dataclass(frozen=True)
class Text:
    """A file, or a range of its bytes, read as text without colours and timestamps.

    The file is read piece by piece, and anew by each method. Lines are counted from 1 at the start of the range.
    """

    path: Path
    start: int = 0
    end: int | None = None
    # A byte order mark overrides this.
    encoding: str = "utf-8"

    def blocks(self) -> Iterator[str]:
        """Yield the text in blocks of whole lines, each of which both starts and ends with a newline.

        The extra newline at the start lets a pattern use `\\n` for the start of any line, which is faster than `^`.
        """
        unfinished_line = ""
        for chunk in self._decoded_chunks():
            whole_lines, newline, rest = chunk.rpartition("\n")
            if newline:
                yield _clean(f"\n{unfinished_line}{whole_lines}\n")
                unfinished_line = rest
                continue
            unfinished_line += chunk
            if len(unfinished_line) > _LONGEST_LINE:
                yield _clean(f"\n{unfinished_line}\n")
                unfinished_line = ""
        if unfinished_line:
            yield _clean(f"\n{unfinished_line}\n")

    def read(self) -> str:
        """Return the whole text at once, with its lines whole however long they are."""
        text = "".join(self._decoded_chunks())
        return _clean(f"\n{text}").removeprefix("\n")

    def ends_within_line(self) -> bool:
        """Return whether the last line lacks its newline, as it does in a file that is cut short."""
        end = self.path.stat().st_size if self.end is None else self.end
        tail = b"".join(Text(self.path, max(self.start, end - _TAIL_BYTES), end).raw_chunks())
        # UTF-16 has null bytes around its newline.
        tail = tail.rstrip(b" \t\0")
        return bool(tail) and not tail.endswith((b"\n", b"\r"))

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line with its number."""
        lines_read = 0
        for block in self.blocks():
            lines = block[1:-1].split("\n")
            yield from enumerate(lines, lines_read + 1)
            lines_read += len(lines)

    def lines_with(self, words: Collection[str]) -> Iterator[tuple[int, str]]:
        """Yield each line that holds any of the words, with its number. That is much faster than looking at all."""
        if "" in words:
            yield from self.lines()
            return
        line_number = 0
        for block in self.blocks():
            counted_up_to = 0
            for line_start in _starts_of_lines_with(words, block):
                line_number += block.count("\n", counted_up_to, line_start)
                counted_up_to = line_start
                line_end = block.find("\n", line_start)
                yield line_number, block[line_start:line_end]
            # The block's last newline is left out, because the next block starts with it again.
            line_number += block.count("\n", counted_up_to, -1)

    def raw_chunks(self) -> Iterator[bytes]:
        """Yield the bytes of the range, as they are in the file."""
        with self.path.open("rb") as file:
            file.seek(self.start)
            while chunk := file.read(self._chunk_size_at(file.tell())):
                yield chunk

    def _chunk_size_at(self, offset: int) -> int:
        if self.end is None:
            return _CHUNK_BYTES
        bytes_left = max(0, self.end - offset)
        return min(_CHUNK_BYTES, bytes_left)

    def _decoded_chunks(self) -> Iterator[str]:
        """Yield the range as text, with CRLF and CR turned into plain newlines."""
        decoder = webencodings.IncrementalDecoder(self.encoding, errors="replace")
        newline_decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        for chunk in self.raw_chunks():
            yield newline_decoder.decode(chunk)
        yield newline_decoder.decode(b"", final=True)


def excerpt(text: str, most: int = 160) -> str:
    """Return a tool's own words on one line, cut to at most `most` characters, for use in a message."""
    # The text may be huge, so it is cut roughly first. Four times the length leaves room for padding.
    text = " ".join(text[: most * 4].split())
    if len(text) <= most:
        return text
    return text[: most - 1] + "…"


def _clean(block: str) -> str:
    """Remove from a block all that the tool did not mean as text."""
    # Files that were joined together have byte order marks in the middle.
    block = block.replace("\N{BYTE ORDER MARK}", "")
    block = block.replace("\N{NO-BREAK SPACE}", " ")
    if "\0" in block:
        block = _HOLE.sub("\N{REPLACEMENT CHARACTER}", block).replace("\0", "")
    if "\x1b" in block:
        block = _ESCAPE_SEQUENCE.sub("", block)
    if _has_timestamps(block):
        block = _TIMESTAMP.sub("\n", block)
    return block


def _has_timestamps(block: str) -> bool:
    # Jenkins stamps every line of a step, so the two ends of a block speak for the rest.
    if _TIMESTAMP.search(block, 0, _TIMESTAMP_PROBE_LENGTH):
        return True
    tail_start = max(0, len(block) - _TIMESTAMP_PROBE_LENGTH)
    return _TIMESTAMP.search(block, tail_start) is not None


def _starts_of_lines_with(words: Collection[str], block: str) -> list[int]:
    """Return, in order, the offset of each line in a block that holds any of the words."""
    line_starts = set()
    for word in words:
        position = block.find(word, 1)
        while position >= 0:
            line_starts.add(block.rfind("\n", 0, position) + 1)
            next_line = block.find("\n", position) + 1
            position = block.find(word, next_line)
    return sorted(line_starts)
