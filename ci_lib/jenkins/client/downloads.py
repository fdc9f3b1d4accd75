"""One reply into one file: streamed, bounded, and resumed where it was cut short."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

import requests

from ci_lib.errors import ServiceFault
from ci_lib.jenkins.client.connection import Connection, Unavailable, retrying
from ci_lib.system.cancellation import Deadline

_CHUNK_BYTES = 1 << 16
_MOST_RESUMES = 100


@dataclass
class Download:
    connection: Connection
    path: str
    file: IO[bytes]
    deadline: Deadline
    progress: Callable[[int], None] | None = None
    # The most bytes that the file may have.
    limit: int | None = None
    # Whether it must have exactly that many.
    exact: bool = False
    # The server's mark for the version that the file holds part of, if the rest can be asked for.
    _version: str | None = None

    def run(self) -> None:
        for _ in range(_MOST_RESUMES):
            if retrying(self._try_to_finish, self.deadline):
                return
        raise ServiceFault(f"{self._url} was cut short {_MOST_RESUMES} times")

    @property
    def _url(self) -> str:
        return self.connection.root + self.path

    def _try_to_finish(self) -> bool:
        """Return whether the file is whole. A try that got further does not count as a failure."""
        size_before = self.file.tell()
        try:
            self._fetch()
        except Unavailable:
            if self._version and self.file.tell() > size_before:
                return False
            raise
        return True

    def _fetch(self) -> None:
        self.deadline.check()
        headers = {"Accept-Encoding": "identity"}
        # One byte is asked for again, since the cut may have come after the last, and a range cannot be empty.
        start = max(self.file.tell() - 1, 0)
        if self._version and start:
            headers |= {"Range": f"bytes={start}-", "If-Range": self._version}
        with self.connection.get(self.path, headers) as response:
            self._seek_to_reply(response, start)
            for chunk in self._chunks(response):
                self.deadline.check()
                if self.limit is not None and self.file.tell() + len(chunk) > self.limit:
                    raise ServiceFault(f"{self._url} is larger than the {self.limit:,} bytes expected")
                self.file.write(chunk)
                if self.progress:
                    self.progress(self.file.tell())
        if self.exact and self.file.tell() != self.limit:
            self._version = None
            raise Unavailable(f"{self._url} ended after {self.file.tell():,} of {self.limit:,} bytes")

    def _seek_to_reply(self, response: requests.Response, start: int) -> None:
        """Move to where the reply starts, which is the beginning if the server has sent the whole file."""
        headers = response.headers
        is_encoded = bool(_encoding_of(response))
        if response.status_code == 200:
            start = 0
            # The offsets of a compressed reply are not the file's, so it cannot be resumed.
            self._version = None if is_encoded else headers.get("ETag") or headers.get("Last-Modified")
        elif is_encoded or not headers.get("Content-Range", "").startswith(f"bytes {start}-"):
            self._version = None
            raise Unavailable(f"{self._url} answered {response.status_code} with a part that was not asked for")
        self.file.seek(start)
        self.file.truncate()

    def _chunks(self, response: requests.Response) -> Iterator[bytes]:
        encoding = _encoding_of(response)
        if encoding not in ("", "gzip", "x-gzip"):
            raise ServiceFault(f"{self._url} came in the encoding {encoding!r}, which was not asked for")
        # This is not the default before urllib3 2.
        response.raw.enforce_content_length = True
        # A proxy may compress unasked. Unlike urllib3, the gzip module notices a stream that ends early.
        source = gzip.GzipFile(fileobj=response.raw) if encoding else response.raw
        try:
            while chunk := source.read(_CHUNK_BYTES):
                yield chunk
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise Unavailable(f"no whole answer from {self._url}: the reply was cut short") from None


def _encoding_of(response: requests.Response) -> str:
    return response.headers.get("Content-Encoding", "").lower().replace("identity", "")
