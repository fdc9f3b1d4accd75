"""Packs many tests into one row, since a row for each would cost seconds and tens of megabytes in every build.

A page is a JSON list, compressed with zlib. It has an entry for each of its tests, which is a list that starts with
the test's id. A checksum of the id decides the page, so one test is found by reading one page.
"""

import json
import zlib
from collections.abc import Collection, Iterator
from typing import Any

from ci_lib.testing.history.durations import Durations
from ci_lib.testing.history.model import Verdict

# This keeps a page far below the size of statement that a MySQL server accepts.
_CHARACTERS_IN_PAGE = 256_000
_CHARACTERS_BESIDE_ID = 64


def pack(value: object) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode())


def unpack(content: bytes) -> list[Any]:
    return list(json.loads(zlib.decompress(content)))


def checksum_of(test_id: str) -> int:
    """Return the number whose remainder, when it is divided by the number of pages, is the test's page."""
    # The top bit is dropped, so that every database takes the number as a plain integer.
    return zlib.crc32(test_id.encode(errors="backslashreplace")) & 0x7FFF_FFFF


def count_pages(entries: Collection[Verdict | Durations]) -> int:
    characters = sum(len(entry.id) + _CHARACTERS_BESIDE_ID for entry in entries)
    return characters // _CHARACTERS_IN_PAGE + 1


def pack_pages(entries: Collection[Verdict | Durations]) -> Iterator[bytes]:
    """Yield the content of each page, in order."""
    page_count = count_pages(entries)
    pages: list[list[Verdict | Durations]] = [[] for _ in range(page_count)]
    for entry in entries:
        pages[checksum_of(entry.id) % page_count].append(entry)
    for page in pages:
        yield pack(page)
