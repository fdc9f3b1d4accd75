"""Hides secrets in a stream of bytes as a reader would see them, wherever the reads happen to split it."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ci_lib.logs.secret_search import SecretSearch, Span

MASK = b"****"
# This much of an unfinished line is held back, since what follows may complete an escape sequence or print over it.
_HELD_LINE_BYTES = 4096
# Fewer bytes of a secret than these, beside a cut or scattered in a binary file, are taken for chance.
_SHORTEST_MASKED_START = 4
_SHORTEST_MASKED_END = 8
_SHORTEST_BROKEN_IN_BINARY = 8

_COLOUR = re.compile(rb"\x1b\[[0-9;:]*m")
_ELLIPSIS = re.compile(r"( ?\[?(?:\.{3,}|…)\]? ?)".encode())
_STARS_BUT_FOR_NULLS = b"\0" + b"*" * 255


class Masker:
    """Replaces secrets with `MASK`. It keeps state between pieces, so each stream needs a masker of its own."""

    def __init__(self, secrets: Iterable[bytes]) -> None:
        self._search: SecretSearch | None = None
        self._held_back = b""
        self._is_binary = False
        distinct_secrets = frozenset(secrets) - {b""}
        if distinct_secrets:
            # Most stages have no secrets, and need not wait for this import.
            from ci_lib.logs.secret_search import search_for

            self._search = search_for(distinct_secrets)

    def feed(self, data: bytes) -> bytes:
        """Return what is safe to pass on, masked. An unfinished line or secret is held back."""
        if not self._search:
            return data
        data = self._held_back + data
        unfinished_line_length = min(len(data) - data.rfind(b"\n") - 1, _HELD_LINE_BYTES)
        safe_end = len(data) - max(unfinished_line_length, self._search.length_of_unfinished_secret(data))
        secrets = self._search.find(data, self._shortest_when_broken)
        safe_secrets = [secret for secret in secrets if secret.start < safe_end]
        if safe_secrets:
            safe_end = max(safe_end, safe_secrets[-1].end)
        self._held_back = data[safe_end:]
        return self._hide(data[:safe_end], safe_secrets)

    def flush(self) -> bytes:
        """Return what was held back, masked. Call it when the stream has ended."""
        held_back = self._held_back
        self._held_back = b""
        return self.mask_whole(held_back)

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Mask a whole file. If it has null bytes, as binary files and UTF-16 do, every byte stays in its place."""
        for chunk in chunks:
            self._is_binary = self._is_binary or b"\0" in chunk
            yield self.feed(chunk)
        yield self.flush()

    def mask_whole(self, text: bytes) -> bytes:
        """Mask a text that is complete. The stream is not affected."""
        if not self._search or not text:
            return text
        return self._hide(text, self._search.find(text, self._shortest_when_broken))

    def mask_truncated(self, text: bytes) -> bytes:
        """Mask a text that may have been cut in the middle of a secret, at either end or at an ellipsis."""
        if not self._search:
            return text
        pieces = _ELLIPSIS.split(self.mask_whole(text))
        pieces[::2] = [_mask_cut_ends(piece, self._search) for piece in pieces[::2]]
        return b"".join(pieces)

    @property
    def _shortest_when_broken(self) -> int:
        return _SHORTEST_BROKEN_IN_BINARY if self._is_binary else 1

    def _hide(self, data: bytes, secrets: Iterable["Span"]) -> bytes:
        assert self._search
        if self._is_binary:
            return _replace(data, secrets, _stars_of_same_length)
        masked = _replace(data, secrets, _mask_and_colours)
        return _replace(masked, self._search.overprinted_lines(masked), _mask_and_colours)


def _replace(data: bytes, spans: Iterable["Span"], replacement: Callable[[bytes], bytes]) -> bytes:
    pieces = []
    position = 0
    for start, end in spans:
        pieces.append(data[position:start])
        pieces.append(replacement(data[start:end]))
        position = end
    pieces.append(data[position:])
    return b"".join(pieces)


def _mask_and_colours(secret: bytes) -> bytes:
    # A colour that starts or ends inside the secret applies to the text after it too.
    return MASK + b"".join(_COLOUR.findall(secret))


def _stars_of_same_length(secret: bytes) -> bytes:
    return secret.translate(_STARS_BUT_FOR_NULLS)


def _mask_cut_ends(text: bytes, search: "SecretSearch") -> bytes:
    from ci_lib.logs.visible_text import VisibleText

    visible = VisibleText(text)
    end_length = search.length_of_end_at_start(visible.text)
    start_length = search.length_of_start_at_end(visible.text)
    if start_length >= _SHORTEST_MASKED_START:
        text = text[: visible.position_in_data(len(visible.text) - start_length)] + MASK
    if end_length >= _SHORTEST_MASKED_END:
        text = MASK + text[visible.position_in_data(end_length - 1) + 1 :]
    return text
