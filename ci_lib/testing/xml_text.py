"""Mends the XML that test runners write, where it holds what their tests printed."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from ci_lib.system import files

_ESCAPE = rb"(?:\x1b|&\#0*27;|&\#x0*1b;)"
# XML allows no control character but tabs and line breaks, not even as a reference. The null byte is not listed here:
# no test prints it, but a damaged disk turns whole test cases into it.
_FORBIDDEN = re.compile(
    _ESCAPE
    + rb"""\[[0-9;]{0,40}[A-Za-z]
    | [\x01-\x08\x0b\x0c\x0e-\x1f]
    | &\#0{0,6}(?:[0-8]|1[124-9]|2[0-9]|3[01]);
    | &\#x0{0,6}(?:[0-8bcef]|1[0-9a-f]);
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LONGEST_SEQUENCE = 64
_DECLARES_OTHER_THAN_UTF8 = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["'](?!utf-?8["'])""", re.IGNORECASE)
# The parser does not know the name "utf8".
_DECLARATION_WITHOUT_HYPHEN = re.compile(rb"""\A(<\?xml[^>]*["']utf)8""", re.IGNORECASE)


def without_control_characters(path: Path) -> Iterator[bytes]:
    """Yield an XML file in pieces, without colour codes, forbidden control characters, or bytes that are no UTF-8."""
    chunks = files.chunks(path)
    first_chunk = next(chunks, b"")
    if first_chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # In UTF-16, bytes with those values are parts of ordinary letters.
        yield first_chunk
        yield from chunks
        return

    # A parser refuses an XML declaration that follows a blank line.
    first_chunk = first_chunk.removeprefix(codecs.BOM_UTF8).lstrip()
    first_chunk = _DECLARATION_WITHOUT_HYPHEN.sub(rb"\1-8", first_chunk)
    chunks = _without_forbidden_sequences(chain([first_chunk], chunks))
    if _DECLARES_OTHER_THAN_UTF8.match(first_chunk):
        yield from chunks
    else:
        # GoogleTest, for one, copies the bytes of a message into its report, whatever they are.
        for text in codecs.iterdecode(chunks, "utf-8", errors="replace"):
            # XML forbids these two characters too.
            yield text.replace("\ufffe", "").replace("\uffff", "").encode()


def _without_forbidden_sequences(chunks: Iterable[bytes]) -> Iterator[bytes]:
    pending = b""
    for chunk in chunks:
        cut = _start_of_unfinished_sequence(pending)
        yield _FORBIDDEN.sub(b"", pending[:cut])
        pending = pending[cut:] + chunk
    yield _FORBIDDEN.sub(b"", pending)


def _start_of_unfinished_sequence(data: bytes) -> int:
    """Return the position of a last sequence that the next piece may continue, or else the length of the data."""
    search_from = max(0, len(data) - _LONGEST_SEQUENCE)
    position = max(data.rfind(b"&", search_from), data.rfind(b"\x1b", search_from))
    return len(data) if position < 0 else position
