"""A store on S3. Large files travel in pieces, a few at a time, so memory stays flat.

boto3's `upload_fileobj` and `download_fileobj` could move the pieces too. They are not used, because Python waits
for their threads at exit: an interrupted run would hang until a silent server timed out. Every request here runs in
the background instead, and is left behind when the deadline ends the wait.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import boto3
from botocore import exceptions
from botocore.config import Config
from urllib3.exceptions import HTTPError

from ci_lib.errors import CiLibError, ServiceFault
from ci_lib.store import layout
from ci_lib.store.backend import Item, Missing
from ci_lib.system.background import BackgroundCall
from ci_lib.system.cancellation import Deadline

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import CompletedPartTypeDef, PartTypeDef

T = TypeVar("T")

_MEBIBYTE = 1024 * 1024
# S3 accepts no part under 5 MiB, other than the last, and no more than 10,000 parts.
UPLOAD_PART_BYTES = 6 * _MEBIBYTE
_MOST_UPLOAD_PARTS = 10_000
_DOWNLOAD_PIECE_BYTES = 4 * _MEBIBYTE
_CONCURRENT_PIECES = 4

_ATTEMPTS = 3
_CONNECT_SECONDS = 10
_READ_SECONDS = 60
_ABORT_UPLOAD_SECONDS = 3
_MOST_CONNECTIONS = 32

_REQUEST_ERRORS = (exceptions.ClientError, exceptions.BotoCoreError, HTTPError, OSError)
_BAD_LOGIN_CODES = ("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken")
_LOGIN_HINT = "Check store.credentials, or CI_LIB_STORE_USER and CI_LIB_STORE_PASSWORD."


class _Piece(NamedTuple):
    """One downloaded range of an object."""

    content: bytes
    object_size: int


class S3Backend:
    """Implements `Backend` with one object for each item. `login` is an access key and its secret key."""

    shared = True

    def __init__(self, bucket: str, prefix: str, endpoint: str | None, login: tuple[str, str] | None) -> None:
        self.location = f"s3://{bucket}/{prefix}".rstrip("/")
        self._bucket = bucket
        self._key_prefix = f"{prefix}/" if prefix else ""
        self._endpoint = endpoint
        self._login = login
        self._client_lock = threading.Lock()
        self._cached_client: S3Client | None = None

    def read(self, name: str, deadline: Deadline) -> Generator[bytes, None, None]:
        # The first piece tells how large the object is.
        first_piece = self._call(partial(self._download_piece, name, 0), deadline)
        yield first_piece.content
        offsets = range(len(first_piece.content), first_piece.object_size, _DOWNLOAD_PIECE_BYTES)
        requests = (partial(self._download_piece, name, offset) for offset in offsets)
        for piece in self._call_concurrently(requests, deadline):
            yield piece.content

    def write(self, name: str, chunks: Iterable[bytes], size: int, deadline: Deadline) -> None:
        key = self._key_of(name)
        if size > UPLOAD_PART_BYTES:
            part_size = max(UPLOAD_PART_BYTES, size // _MOST_UPLOAD_PARTS + 1)
            self._upload_in_parts(key, _regroup(chunks, part_size), deadline)
        else:
            body = b"".join(chunks)
            self._call(lambda: self._client.put_object(Bucket=self._bucket, Key=key, Body=body), deadline)

    def stat(self, name: str, deadline: Deadline) -> Item | None:
        # The answer to HEAD has no body, so it does not tell a missing bucket from a missing key.
        for item in self.items(name, deadline):
            if item.name == name:
                return item
        return None

    def items(self, prefix: str, deadline: Deadline) -> list[Item]:
        return self._call(partial(self._list_objects, prefix), deadline)

    def delete(self, name: str, deadline: Deadline) -> None:
        key = self._key_of(name)
        with suppress(Missing):
            self._call(lambda: self._client.delete_object(Bucket=self._bucket, Key=key), deadline)

    def partials(self, prefix: str, deadline: Deadline) -> list[Item]:
        """Return the unfinished multipart uploads. The `version` of each is its upload id."""
        return self._call(partial(self._list_uploads, prefix), deadline)

    def discard(self, partial: Item, deadline: Deadline) -> None:
        self._abort_upload(self._key_of(partial.name), partial.version, deadline)

    def _key_of(self, name: str) -> str:
        return self._key_prefix + name

    def _name_of(self, key: str) -> str:
        return key.removeprefix(self._key_prefix)

    @property
    def _client(self) -> "S3Client":
        """The boto3 client, which is made on first use. That can block, so only background calls may be first."""
        with self._client_lock:
            if self._cached_client is None:
                self._cached_client = _make_client(self._endpoint, self._login)
            return self._cached_client

    def _list_objects(self, prefix: str) -> list[Item]:
        paginator = self._client.get_paginator("list_objects_v2")
        items = []
        for page in paginator.paginate(Bucket=self._bucket, Prefix=self._key_of(prefix)):
            for s3_object in page.get("Contents", ()):
                item = Item(
                    name=self._name_of(s3_object["Key"]),
                    size=s3_object["Size"],
                    modified=s3_object["LastModified"].timestamp(),
                    version=s3_object["ETag"],
                )
                items.append(item)
        return items

    def _list_uploads(self, prefix: str) -> list[Item]:
        paginator = self._client.get_paginator("list_multipart_uploads")
        items = []
        for page in paginator.paginate(Bucket=self._bucket, Prefix=self._key_of(prefix)):
            for upload in page.get("Uploads", ()):
                name = self._name_of(upload["Key"])
                if not layout.is_ours(name):
                    continue
                item = self._describe_upload(name, upload["UploadId"], upload.get("Initiated"))
                if item is not None:
                    items.append(item)
        return items

    def _describe_upload(self, name: str, upload_id: str, initiated: datetime | None) -> Item | None:
        """Return an upload's size and when it last grew, or None if it has just ended or the server gives no time."""
        paginator = self._client.get_paginator("list_parts")
        parts: list[PartTypeDef] = []
        try:
            for page in paginator.paginate(Bucket=self._bucket, Key=self._key_of(name), UploadId=upload_id):
                parts += page.get("Parts", ())
        except self._client.exceptions.NoSuchUpload:
            return None
        times = [part["LastModified"] for part in parts]
        if initiated is not None:
            times.append(initiated)
        if not times:
            return None
        size = sum(part["Size"] for part in parts)
        return Item(name, size, modified=max(times).timestamp(), version=upload_id)

    def _download_piece(self, name: str, offset: int, attempts_left: int = _ATTEMPTS) -> _Piece:
        last_byte = offset + _DOWNLOAD_PIECE_BYTES - 1
        byte_range = f"bytes={offset}-{last_byte}"
        try:
            response = self._client.get_object(Bucket=self._bucket, Key=self._key_of(name), Range=byte_range)
        except exceptions.ClientError as error:
            if _error_code(error) == "InvalidRange":
                # An empty object has no range to give.
                return _Piece(b"", object_size=0)
            raise
        try:
            content = response["Body"].read()
        except (exceptions.BotoCoreError, HTTPError):
            # boto3 retries a request only until its headers are in.
            response["Body"].close()
            if attempts_left == 1:
                raise
            return self._download_piece(name, offset, attempts_left - 1)
        # The header reads "bytes 0-99/1234". A server that sends the whole object leaves it out.
        total = response.get("ContentRange", "").rpartition("/")[2]
        object_size = int(total) if total else len(content)
        return _Piece(content, object_size)

    def _upload_in_parts(self, key: str, parts: Iterable[bytes], deadline: Deadline) -> None:
        upload = self._call(lambda: self._client.create_multipart_upload(Bucket=self._bucket, Key=key), deadline)
        upload_id = upload["UploadId"]

        def send_part(number: int, content: bytes) -> "CompletedPartTypeDef":
            response = self._client.upload_part(
                Bucket=self._bucket, Key=key, UploadId=upload_id, PartNumber=number, Body=content
            )
            return {"PartNumber": number, "ETag": response["ETag"]}

        def complete(receipts: list["CompletedPartTypeDef"]) -> None:
            self._client.complete_multipart_upload(
                Bucket=self._bucket, Key=key, UploadId=upload_id, MultipartUpload={"Parts": receipts}
            )

        try:
            requests = (partial(send_part, number, content) for number, content in enumerate(parts, start=1))
            receipts = list(self._call_concurrently(requests, deadline))
            self._call(partial(complete, receipts), deadline)
        except BaseException:
            # An upload that cannot be aborted at once is left for a prune to remove.
            with suppress(CiLibError):
                self._abort_upload(key, upload_id, Deadline(seconds=_ABORT_UPLOAD_SECONDS))
            raise

    def _abort_upload(self, key: str, upload_id: str, deadline: Deadline) -> None:
        def abort() -> None:
            with suppress(self._client.exceptions.NoSuchUpload):
                self._client.abort_multipart_upload(Bucket=self._bucket, Key=key, UploadId=upload_id)

        self._call(abort, deadline)

    def _call(self, request: Callable[[], T], deadline: Deadline) -> T:
        """Make one request in the background, and return its result."""
        deadline.check()
        return self._wait_for(BackgroundCall(request), deadline)

    def _call_concurrently(self, requests: Iterable[Callable[[], T]], deadline: Deadline) -> Iterator[T]:
        """Make a few requests at a time, and yield their results in the sequence of the requests."""
        running: deque[BackgroundCall[T]] = deque()
        for request in requests:
            deadline.check()
            running.append(BackgroundCall(request))
            if len(running) == _CONCURRENT_PIECES:
                yield self._wait_for(running.popleft(), deadline)
        while running:
            yield self._wait_for(running.popleft(), deadline)

    def _wait_for(self, call: BackgroundCall[T], deadline: Deadline) -> T:
        """Return the result of a request. Its error becomes Missing or a ServiceFault."""
        try:
            return call.result(deadline.check)
        except _REQUEST_ERRORS as error:
            if _error_code(error) == "NoSuchKey":
                raise Missing from None
            server = f" at {self._endpoint}" if self._endpoint else ""
            raise ServiceFault(f"cannot use the store {self.location}{server}: {_explain(error)}") from error


def _make_client(endpoint: str | None, login: tuple[str, str] | None) -> "S3Client":
    config = Config(
        connect_timeout=_CONNECT_SECONDS,
        read_timeout=_READ_SECONDS,
        retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
        max_pool_connections=_MOST_CONNECTIONS,
        # A server of one's own seldom has a host name for each bucket.
        s3={"addressing_style": "path" if endpoint else "auto"},
        # Many servers other than Amazon's refuse these checksums, and every blob has its own hash.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    if login is None:
        session = boto3.Session()
    else:
        access_key, secret_key = login
        session = boto3.Session(aws_access_key_id=access_key, aws_secret_access_key=secret_key)
    return session.client("s3", endpoint_url=endpoint, config=config)


def _regroup(chunks: Iterable[bytes], part_size: int) -> Iterator[bytes]:
    """Yield the same bytes in parts of exactly `part_size`, but for the last. Some servers insist on equal parts."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while len(buffer) >= part_size:
            # Slicing a view saves one copy of the part.
            yield bytes(memoryview(buffer)[:part_size])
            del buffer[:part_size]
    if buffer:
        yield bytes(buffer)


def _error_code(error: Exception) -> str:
    """Return the code with which the server refused a request, such as "NoSuchKey", or "" if it sent none."""
    if not isinstance(error, exceptions.ClientError):
        return ""
    return error.response.get("Error", {}).get("Code", "")


def _explain(error: Exception) -> str:
    code = _error_code(error)
    if code == "NoSuchBucket":
        return "there is no such bucket. Make it, or correct store.url."
    if code in _BAD_LOGIN_CODES:
        return f"the server refused the login ({code}). {_LOGIN_HINT}"
    if isinstance(error, exceptions.NoCredentialsError):
        return f"there is no login. {_LOGIN_HINT}"
    if isinstance(error, exceptions.EndpointConnectionError | exceptions.ConnectTimeoutError):
        return "cannot connect to the server"
    if isinstance(error, exceptions.ReadTimeoutError):
        return "the server does not answer"
    return str(error)
