"""A run's text, made fit for a page, a link or Markdown."""

import re
from urllib.parse import quote

# Control characters, halves of surrogate pairs, and the marks that reorder text or break its line.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WEB = re.compile(r"https?://[^\x00-\x20\x7f-\x9f\\]+", re.IGNORECASE)
_ESCAPED_BYTE = re.compile(rb"\\udc([89a-f][0-9a-f])")


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shortened(text: str, most: int) -> str:
    """Cut in the middle, since names that start alike differ at the end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def web_link(url: str | None) -> str | None:
    return url if url and _WEB.fullmatch(url) and not _UNSEEN.search(url) else None


def file_link(path: str | None) -> str | None:
    """From the report to a file of the run's folder."""
    if not path or path.startswith("/") or ".." in path.split("/"):
        return None
    # `Printable` spells out the bytes of a name that are not UTF-8.
    name = _ESCAPED_BYTE.sub(lambda found: bytes([int(found[1], 16)]), path.encode(errors="backslashreplace"))
    return f"../{quote(name)}"


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code_span(text: str, most: int = 300) -> str:
    """Escaping is not enough in Markdown: outside code, GitHub still links addresses and notifies @names."""
    text = shortened(visible(" ".join(text.split())), most) or " "
    ticks, gap = _backticks(text, 1), " " * ("`" in text)
    return f"{ticks}{gap}{text}{gap}{ticks}"


def code_block(text: str) -> str:
    fence = _backticks(text, 3)
    return f"{fence}\n{visible(text)}\n{fence}"
