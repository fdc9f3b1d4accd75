"""Packs many tests into one row, since a row for each would cost seconds and tens of megabytes in every build.

A page is a JSON list, compressed with zlib. It has an entry for each of its tests, which is a list that starts with
the test's id.
"""

import zlib
from collections.abc import Collection, Iterable, Iterator

from ci_lib.testing.history.durations import Durations

# This keeps a page far below the size of statement that a MySQL server accepts.
_CHARACTERS_IN_PAGE = 256_000
_CHARACTERS_BESIDE_ID = 64


def checksum_of(test_id: str) -> int:
    """Return the number whose remainder, when it is divided by the number of pages, is the test's page."""
    # The top bit is dropped, so that every database takes the number as a plain integer.
    return zlib.crc32(test_id.encode(errors="backslashreplace")) & 0x7FFF_FFFF


def split_by_checksum(test_ids: Collection[str]) -> list[list[str]]:
    """Return the tests of each page of verdicts, so that one is found by reading one page. There is at least one."""
    page_count = sum(map(_size_of, test_ids)) // _CHARACTERS_IN_PAGE + 1
    pages: list[list[str]] = [[] for _ in range(page_count)]
    for test_id in test_ids:
        pages[checksum_of(test_id) % page_count].append(test_id)
    return pages


def split_in_order(suite: Iterable[Durations]) -> Iterator[list[Durations]]:
    """Yield the pages of a suite's durations as they fill, so that only one is in memory."""
    page = []
    size = 0
    for durations in suite:
        page.append(durations)
        size += _size_of(durations.id)
        if size >= _CHARACTERS_IN_PAGE:
            yield page
            page = []
            size = 0
    if page:
        yield page


def _size_of(test_id: str) -> int:
    return len(test_id) + _CHARACTERS_BESIDE_ID
