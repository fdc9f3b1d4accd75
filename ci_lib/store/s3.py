"""A store on S3. Large files travel in pieces, a few at a time, so memory stays flat."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import boto3
from botocore import exceptions
from botocore.config import Config
from urllib3.exceptions import HTTPError

from ci_lib.errors import CiLibError, ServiceFault
from ci_lib.store import layout
from ci_lib.store.backend import Item, Missing
from ci_lib.system.cancellation import POLL_SECONDS, Deadline

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import CompletedPartTypeDef

T = TypeVar("T")

PART = 6 << 20  # S3 takes no less than 5 MB
_RANGE = 4 << 20
_MOST_PARTS = 10_000
_AT_ONCE = 4
_ATTEMPTS = 3
_LOGIN_HINT = "Check store.credentials, or CI_LIB_STORE_USER and CI_LIB_STORE_PASSWORD."
_BAD_LOGIN = ("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken")


class S3:
    shared = True

    def __init__(self, bucket: str, prefix: str, endpoint: str | None, login: tuple[str, str] | None) -> None:
        self.location = f"s3://{bucket}/{prefix}".rstrip("/")
        self._bucket = bucket
        self._prefix = f"{prefix}/" if prefix else ""
        self._endpoint = endpoint
        self._login = login
        self._lock = threading.Lock()
        self._made: S3Client | None = None

    def read(self, name: str, deadline: Deadline) -> Generator[bytes, None, None]:
        first, size = self._call(partial(self._get, name, 0), deadline)
        yield first
        rest = (partial(self._get, name, start) for start in range(len(first), size, _RANGE))
        for piece, _ in self._in_order(rest, deadline):
            yield piece

    def write(self, name: str, chunks: Iterable[bytes], size: int, deadline: Deadline) -> None:
        key = self._prefix + name
        if size > PART:
            self._write_parts(key, _regroup(chunks, max(PART, size // _MOST_PARTS + 1)), deadline)
        else:
            body = b"".join(chunks)
            self._call(lambda: self._client.put_object(Bucket=self._bucket, Key=key, Body=body), deadline)

    def stat(self, name: str, deadline: Deadline) -> Item | None:
        # The answer to HEAD has no body, so it does not tell a missing bucket from a missing key.
        return next((item for item in self.items(name, deadline) if item.name == name), None)

    def items(self, prefix: str, deadline: Deadline) -> list[Item]:
        def fetch() -> list[Item]:
            pages = self._client.get_paginator("list_objects_v2")
            return [
                Item(found["Key"][len(self._prefix) :], found["Size"], found["LastModified"].timestamp(), found["ETag"])
                for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix)
                for found in page.get("Contents", ())
            ]

        return self._call(fetch, deadline)

    def delete(self, name: str, deadline: Deadline) -> None:
        with suppress(Missing):
            self._call(lambda: self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name), deadline)

    def partials(self, prefix: str, deadline: Deadline) -> list[Item]:
        def fetch() -> list[Item]:
            pages = self._client.get_paginator("list_multipart_uploads")
            return [
                item
                for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix)
                for upload in page.get("Uploads", ())
                if layout.is_ours(name := upload["Key"][len(self._prefix) :])
                for item in self._upload(name, upload["UploadId"], upload.get("Initiated"))
            ]

        return self._call(fetch, deadline)

    def discard(self, partial: Item, deadline: Deadline) -> None:
        self._abort(self._prefix + partial.name, partial.version, deadline)

    def _upload(self, name: str, upload: str, began: datetime | None) -> list[Item]:
        """Its size and when it last grew; nothing if it has just ended, or if the server gives no time at all."""
        pages = self._client.get_paginator("list_parts")
        try:
            found = pages.paginate(Bucket=self._bucket, Key=self._prefix + name, UploadId=upload)
            parts = [part for page in found for part in page.get("Parts", ())]
        except self._client.exceptions.NoSuchUpload:
            return []
        times = [part["LastModified"] for part in parts] + ([began] if began else [])
        return [Item(name, sum(part["Size"] for part in parts), max(times).timestamp(), upload)] if times else []

    @property
    def _client(self) -> "S3Client":
        with self._lock:
            if self._made is None:
                config = Config(
                    connect_timeout=10,
                    read_timeout=60,
                    retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
                    max_pool_connections=32,
                    s3={"addressing_style": "path" if self._endpoint else "auto"},
                    # Many servers other than Amazon's refuse these, and every blob has its own hash.
                    request_checksum_calculation="when_required",
                    response_checksum_validation="when_required",
                )
                self._made = boto3.Session(*self._login or ()).client("s3", endpoint_url=self._endpoint, config=config)
            return self._made

    def _get(self, name: str, start: int, attempts: int = _ATTEMPTS) -> tuple[bytes, int]:
        """A piece, and the size of the whole."""
        span = f"bytes={start}-{start + _RANGE - 1}"
        try:
            answer = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name, Range=span)
        except exceptions.ClientError as error:
            if _code(error) == "InvalidRange":  # it is empty
                return b"", 0
            raise
        try:
            piece = answer["Body"].read()
        except (exceptions.BotoCoreError, HTTPError):  # boto3 retries only until the headers are in
            answer["Body"].close()
            if attempts == 1:
                raise
            return self._get(name, start, attempts - 1)
        return piece, int(answer.get("ContentRange", "").rpartition("/")[2] or len(piece))

    def _write_parts(self, key: str, pieces: Iterable[bytes], deadline: Deadline) -> None:
        bucket = self._bucket
        upload = self._call(lambda: self._client.create_multipart_upload(Bucket=bucket, Key=key), deadline)["UploadId"]

        def send(number: int, piece: bytes) -> "CompletedPartTypeDef":
            sent = self._client.upload_part(Bucket=bucket, Key=key, UploadId=upload, PartNumber=number, Body=piece)
            return {"PartNumber": number, "ETag": sent["ETag"]}

        try:
            parts = list(self._in_order((partial(send, *part) for part in enumerate(pieces, 1)), deadline))
            complete = partial(self._client.complete_multipart_upload, Bucket=bucket, Key=key, UploadId=upload)
            self._call(lambda: complete(MultipartUpload={"Parts": parts}), deadline)
        except BaseException:
            with suppress(CiLibError):  # then it is left to a prune
                self._abort(key, upload, Deadline(seconds=3))
            raise

    def _abort(self, key: str, upload: str, deadline: Deadline) -> None:
        def abort() -> None:
            with suppress(self._client.exceptions.NoSuchUpload):
                self._client.abort_multipart_upload(Bucket=self._bucket, Key=key, UploadId=upload)

        self._call(abort, deadline)

    def _call(self, request: Callable[[], T], deadline: Deadline) -> T:
        deadline.check()
        return self._await(_start(request), deadline)

    def _in_order(self, requests: Iterable[Callable[[], T]], deadline: Deadline) -> Iterator[T]:
        running: deque[Future[T]] = deque()
        for request in requests:
            deadline.check()
            running.append(_start(request))
            if len(running) == _AT_ONCE:
                yield self._await(running.popleft(), deadline)
        while running:
            yield self._await(running.popleft(), deadline)

    def _await(self, future: Future[T], deadline: Deadline) -> T:
        while not wait([future], POLL_SECONDS).done:
            deadline.check()
        try:
            return future.result()
        except (exceptions.ClientError, exceptions.BotoCoreError, HTTPError, OSError) as error:
            if _code(error) == "NoSuchKey":
                raise Missing from None
            server = f" at {self._endpoint}" if self._endpoint else ""
            raise ServiceFault(f"cannot use the store {self.location}{server}: {_explain(error)}") from error


def _start(request: Callable[[], T]) -> Future[T]:
    """Not an executor, whose threads would keep an interrupted process waiting for a silent server."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(request())
        except BaseException as error:  # noqa: BLE001
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def _regroup(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Pieces of exactly `size`, but for the last: some servers want equal parts."""
    held = bytearray()
    for chunk in chunks:
        held += chunk
        while len(held) >= size:
            yield bytes(memoryview(held)[:size])
            del held[:size]
    if held:
        yield bytes(held)


def _code(error: Exception) -> str:
    return error.response.get("Error", {}).get("Code", "") if isinstance(error, exceptions.ClientError) else ""


def _explain(error: Exception) -> str:
    if _code(error) == "NoSuchBucket":
        return "there is no such bucket. Make it, or correct store.url."
    if _code(error) in _BAD_LOGIN:
        return f"the server refused the login ({_code(error)}). {_LOGIN_HINT}"
    if isinstance(error, exceptions.NoCredentialsError):
        return f"there is no login. {_LOGIN_HINT}"
    if isinstance(error, exceptions.EndpointConnectionError | exceptions.ConnectTimeoutError):
        return "cannot connect to the server"
    if isinstance(error, exceptions.ReadTimeoutError):
        return "the server does not answer"
    return str(error)
