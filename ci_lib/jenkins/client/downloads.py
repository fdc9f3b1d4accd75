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

_CHUNK = 1 << 16
_RESUMES = 100


@dataclass
class Download:
    connection: Connection
    path: str
    file: IO[bytes]
    deadline: Deadline
    progress: Callable[[int], None] | None = None
    limit: int | None = None
    exact: bool = False  # it must reach the limit
    _version: str | None = None  # of what the file holds, if the rest can be asked for

    def run(self) -> None:
        for _ in range(_RESUMES):
            if retrying(self._advance, self.deadline):
                return
        raise ServiceFault(f"{self._url} was cut short {_RESUMES} times")

    @property
    def _url(self) -> str:
        return self.connection.root + self.path

    def _advance(self) -> bool:
        """Whether the file is whole. A try that got further does not count as a failure."""
        before = self.file.tell()
        try:
            self._fetch()
        except Unavailable:
            if self._version and self.file.tell() > before:
                return False
            raise
        return True

    def _fetch(self) -> None:
        self.deadline.check()
        headers = {"Accept-Encoding": "identity"}
        start = max(self.file.tell() - 1, 0)  # one byte again, since the cut may have come after the last
        if self._version and start:
            headers |= {"Range": f"bytes={start}-", "If-Range": self._version}
        with self.connection.get(self.path, headers) as response:
            self._position(response, start)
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

    def _position(self, response: requests.Response, start: int) -> None:
        headers = response.headers
        if response.status_code == 200:
            start = 0
            self._version = None if _encoding(response) else headers.get("ETag") or headers.get("Last-Modified")
        elif _encoding(response) or not headers.get("Content-Range", "").startswith(f"bytes {start}-"):
            self._version = None
            raise Unavailable(f"{self._url} answered {response.status_code} with a part that was not asked for")
        self.file.seek(start)
        self.file.truncate()

    def _chunks(self, response: requests.Response) -> Iterator[bytes]:
        """A proxy may compress unasked. Unlike urllib3, gzip notices a stream that ends early."""
        if (encoding := _encoding(response)) not in ("", "gzip", "x-gzip"):
            raise ServiceFault(f"{self._url} came in the encoding {encoding!r}, which was not asked for")
        response.raw.enforce_content_length = True  # not the default before urllib3 2
        source = gzip.GzipFile(fileobj=response.raw) if encoding else response.raw
        try:
            while chunk := source.read(_CHUNK):
                yield chunk
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise Unavailable(f"no whole answer from {self._url}: the reply was cut short") from None


def _encoding(response: requests.Response) -> str:
    return response.headers.get("Content-Encoding", "").lower().replace("identity", "")
