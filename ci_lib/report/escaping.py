"""Makes a run's text fit for a page, a link or Markdown. The change under test wrote much of it, so none is trusted."""

import re
from urllib.parse import quote

# Control characters, halves of surrogate pairs, and the marks that reorder text or break its line.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WEB_ADDRESS = re.compile(r"https?://[^\x00-\x20\x7f-\x9f\\]+", re.IGNORECASE)
# This is how `Printable` spells a byte of a file's name that is not UTF-8.
_ESCAPED_BYTE = re.compile(rb"\\udc(?P<hex>[89a-f][0-9a-f])")
_SHORTEST_FENCE = 3


def visible(text: str) -> str:
    """Return the text with each invisible character spelt out, as Python would write it in a string."""
    return _INVISIBLE.sub(_spell_out, text)


def _spell_out(character: re.Match[str]) -> str:
    return character.group().encode("unicode_escape").decode()


def shortened(text: str, most: int) -> str:
    """Return at most `most` characters. The cut is in the middle, since names that start alike differ at the end."""
    if len(text) <= most:
        return text
    head_length = most // 2
    tail_length = most - head_length - len("…")
    return f"{text[:head_length]}…{text[-tail_length:]}"


def web_link(url: str | None) -> str | None:
    """Return the URL if it is safe to link to, which only a plain http or https address is. Otherwise return None."""
    if not url or not _WEB_ADDRESS.fullmatch(url):
        return None
    if _INVISIBLE.search(url):
        return None
    return url


def file_link(path: str | None) -> str | None:
    """Return the link from the report to a file of the run's folder, or None if the path leads out of the folder."""
    if not path:
        return None
    if path.startswith("/") or ".." in path.split("/"):
        return None
    escaped_name = path.encode(errors="backslashreplace")
    name_on_disk = _ESCAPED_BYTE.sub(_restore_byte, escaped_name)
    return f"../{quote(name_on_disk)}"


def _restore_byte(escape: re.Match[bytes]) -> bytes:
    return bytes.fromhex(escape["hex"].decode())


def code_span(text: str, most: int = 300) -> str:
    """Return the text as Markdown's inline code, on one line of at most `most` characters.

    Escaping would not be enough: outside code, GitHub still links addresses and notifies @names.
    """
    one_line = " ".join(text.split())
    content = shortened(visible(one_line), most)
    if not content:
        # Markdown has no empty code span.
        content = " "
    if "`" in content:
        # Without the spaces, a backtick at either end would join the delimiter.
        content = f" {content} "
    delimiter = _delimiter_around(content, shortest=1)
    return f"{delimiter}{content}{delimiter}"


def code_block(text: str) -> str:
    """Return the text as a fenced block of Markdown."""
    fence = _delimiter_around(text, shortest=_SHORTEST_FENCE)
    return f"{fence}\n{visible(text)}\n{fence}"


def _delimiter_around(text: str, shortest: int) -> str:
    """Return a row of backticks that is longer than any in the text, so that the text cannot end it."""
    backtick_rows = re.findall("`+", text)
    longest_row = max((len(row) for row in backtick_rows), default=0)
    return "`" * max(shortest, longest_row + 1)
