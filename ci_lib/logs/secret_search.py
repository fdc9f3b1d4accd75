"""Finds secrets in bytes, both as the bytes are and as a reader sees them. It is slow to import."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import re2  # type: ignore[import-untyped]

from ci_lib.logs.visible_text import VisibleText, moves_cursor_back, overprinted

# One automaton looks for this many first bytes of every secret, so the time does not grow with their number.
_HEAD_BYTES = 1024
_AUTOMATON_MEMORY_BYTES = 256 << 20
# This leaves room for a colour of its own around each character.
_MOST_BYTES_PER_VISIBLE_BYTE = 48


class Span(NamedTuple):
    start: int
    end: int


class SecretSearch:
    """A search for a set of secrets, none of which is empty. It keeps no state, so streams can share it."""

    def __init__(self, secrets: frozenset[bytes]) -> None:
        # The longest come first, so that a secret that starts with another is found whole.
        self._secrets = sorted(secrets, key=len, reverse=True)
        self._secrets_by_head: dict[bytes, list[bytes]] = {}
        for secret in self._secrets:
            self._secrets_by_head.setdefault(secret[:_HEAD_BYTES], []).append(secret)
        self._head_lengths = sorted({len(head) for head in self._secrets_by_head}, reverse=True)

        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.max_mem = _AUTOMATON_MEMORY_BYTES
        # RE2 would quote the secrets.
        options.log_errors = False
        self._heads = re2.compile(b"|".join(map(re2.escape, sorted(self._secrets_by_head))), options)

    def find(self, data: bytes, shortest_when_broken: int = 1) -> list[Span]:
        """Return the secrets, in order. One with invisible bytes inside it must be `shortest_when_broken` long."""
        spans = list(self._exact_matches(data))
        visible = VisibleText(data)
        if len(visible.text) < len(data):
            for start, end in self._exact_matches(visible.text):
                if end - start >= shortest_when_broken:
                    spans.append(Span(visible.position_in_data(start), visible.position_in_data(end - 1) + 1))
        return _merged(spans)

    def length_of_unfinished_secret(self, data: bytes) -> int:
        """Return how much of the data's end may turn out to be a secret, with the invisible bytes in it."""
        tail = data[-_MOST_BYTES_PER_VISIBLE_BYTE * len(self._secrets[0]) :]
        length = self.length_of_start_at_end(tail)
        visible = VisibleText(tail)
        if len(visible.text) < len(tail) and (visible_length := self.length_of_start_at_end(visible.text)):
            start = visible.position_in_data(len(visible.text) - visible_length)
            return max(length, len(tail) - start)
        return length

    def overprinted_lines(self, data: bytes) -> Iterator[Span]:
        """Yield each line that comes to show a secret by printing over itself."""
        if not moves_cursor_back(data):
            return
        start = 0
        for line in data.split(b"\n"):
            if moves_cursor_back(line) and any(self._exact_matches(overprinted(line))):
                yield Span(start, start + len(line))
            start += len(line) + 1

    def length_of_start_at_end(self, data: bytes) -> int:
        """Return the length of the longest end of the data that is a start of a secret, and not all of that."""
        return max(_length_of_start_at_end(data, secret) for secret in self._secrets)

    def length_of_end_at_start(self, data: bytes) -> int:
        """Return the length of the longest start of the data that is an end of a secret, and not all of that."""
        backwards = data[: len(self._secrets[0])][::-1]
        return max(_length_of_start_at_end(backwards, secret[::-1]) for secret in self._secrets)

    def _exact_matches(self, data: bytes) -> Iterator[Span]:
        position = 0
        while head := self._heads.search(data, position):
            start = head.start()
            length = self._length_of_secret_at(data, start)
            if length:
                yield Span(start, start + length)
            position = start + max(length, 1)

    def _length_of_secret_at(self, data: bytes, start: int) -> int:
        for head_length in self._head_lengths:
            for secret in self._secrets_by_head.get(data[start : start + head_length], ()):
                if data.startswith(secret, start):
                    return len(secret)
        return 0


@lru_cache(maxsize=16)
def search_for(secrets: frozenset[bytes]) -> SecretSearch:
    """Return a search for these secrets. A stage needs the same one for each of its files and messages."""
    return SecretSearch(secrets)


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start < merged[-1].end:
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged


def _length_of_start_at_end(data: bytes, secret: bytes) -> int:
    first_byte = secret[:1]
    earliest_start = max(0, len(data) - len(secret) + 1)
    start = data.find(first_byte, earliest_start)
    while start != -1:
        if secret.startswith(memoryview(data)[start:]):
            return len(data) - start
        start = data.find(first_byte, start + 1)
    return 0
