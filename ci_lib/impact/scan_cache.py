"""What the scans of one build of the main branch found, kept so that a later build scans only what may differ."""

import base64
import gzip
import os
import zlib
from array import array
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import ValidationError

from ci_lib.results.base import Record

FORMAT = 1
# The type of an array of 32-bit numbers.
_NUMBER_TYPE = "I"


class Scan(NamedTuple):
    """The result of scanning one compilation."""

    # A digest of the names and the contents of the files that it reads.
    digest: str
    # Those files, as positions in a list of names.
    file_numbers: "array[int]"


def file_numbers(numbers: Iterable[int]) -> "array[int]":
    return array(_NUMBER_TYPE, numbers)


class _StoredScan(Record):
    digest: str
    # The bytes of the array, compressed and in base64.
    file_numbers: str


class ScanCache(Record):
    format: int = FORMAT
    # A digest of all that decides a scan besides its command and its files, such as the image.
    environment: str = ""
    # The name and the digest of each file that the build knew. Scans refer to them by position.
    file_names: tuple[str, ...] = ()
    file_digests: tuple[str, ...] = ()
    # The keys are digests of commands.
    scans: dict[str, _StoredScan] = {}

    @classmethod
    def of(cls, environment: str, digests: dict[str, str], scans: dict[str, Scan]) -> "ScanCache":
        """Make a cache of scans whose numbers are positions in `digests`."""
        stored_scans = {}
        for key, scan in scans.items():
            packed_numbers = base64.b64encode(gzip.compress(scan.file_numbers.tobytes(), compresslevel=1, mtime=0))
            stored_scans[key] = _StoredScan(digest=scan.digest, file_numbers=packed_numbers.decode())
        # JSON cannot hold a name that is not UTF-8, but it can hold its bytes as Latin-1.
        names = tuple(os.fsencode(name).decode("latin-1") for name in digests)
        return cls(environment=environment, file_names=names, file_digests=tuple(digests.values()), scans=stored_scans)

    @classmethod
    def parse(cls, content: bytes) -> "ScanCache | None":
        """Return None for a cache that is damaged, or of another release's format."""
        try:
            cache = cls.model_validate_json(gzip.decompress(content))
        except (OSError, EOFError, ValidationError, zlib.error):
            return None
        return cache if cache.format == FORMAT and len(cache.file_names) == len(cache.file_digests) else None

    def serialised(self) -> bytes:
        return gzip.compress(self.model_dump_json().encode(), compresslevel=1)

    def digests_by_name(self) -> dict[str, str]:
        names = (os.fsdecode(name.encode("latin-1")) for name in self.file_names)
        return dict(zip(names, self.file_digests, strict=True))

    def scan_of(self, key: str) -> Scan | None:
        stored_scan = self.scans.get(key)
        if stored_scan is None:
            return None
        numbers = file_numbers([])
        numbers.frombytes(gzip.decompress(base64.b64decode(stored_scan.file_numbers)))
        return Scan(stored_scan.digest, numbers)
