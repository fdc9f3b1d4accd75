"""A store on S3. Large files travel in pieces, a few at a time, so memory stays flat.

boto3's `upload_fileobj` and `download_fileobj` could move the pieces too. They are not used, because Python waits
for their threads at exit: an interrupted run would hang until a silent server timed out. Every request here runs in
the background instead, and is left behind when the deadline ends the wait.
"""

import base64
import hashlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict, TypeVar

import boto3
from botocore import exceptions
from botocore.config import Config
from urllib3.exceptions import HTTPError

from ci_lib.errors import CiLibError, ServiceFault
from ci_lib.store import layout
from ci_lib.store.backend import Item, Missing, Purpose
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
_READ_SECONDS = 15
# This ends a request that a server keeps alive with a byte now and then. A listing gets it anew for each page.
_REQUEST_SECONDS = 300
# Once a server has let a request time out, it is not waited for again for this long.
_OUTAGE_SECONDS = 60
_ABORT_UPLOAD_SECONDS = 3
_MOST_CONNECTIONS = 32

# Amazon gives every directory bucket a name with this ending.
_DIRECTORY_BUCKET_SUFFIX = "--x-s3"

_TIMEOUT_ERRORS = (exceptions.ReadTimeoutError, exceptions.ConnectTimeoutError, TimeoutError)
_REQUEST_ERRORS = (exceptions.ClientError, exceptions.BotoCoreError, HTTPError, OSError)
_BAD_LOGIN_CODES = ("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken")
_SILENT_SERVER = "the server does not answer"
# The second means that another conditional write was under way, and the last that the object is gone.
_UNMET_CONDITION_CODES = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class _Piece(NamedTuple):
    """One downloaded range of an object."""

    content: bytes
    object_size: int


class _Checksum(TypedDict, total=False):
    """The argument by which an upload names its checksum."""

    ContentMD5: str


class _Condition(TypedDict, total=False):
    """The argument by which an upload says what it may replace."""

    IfMatch: str
    IfNoneMatch: str


class S3Backend:
    """Implements `Backend` with one object for each item. `login` is an access key and its secret key."""

    shared = True

    def __init__(
        self, bucket: str, prefix: str, endpoint: str | None, login: tuple[str, str] | None, purpose: Purpose
    ) -> None:
        self._purpose = purpose
        self.location = f"s3://{bucket}/{prefix}".rstrip("/")
        self._bucket = bucket
        self._key_prefix = f"{prefix}/" if prefix else ""
        self._endpoint = endpoint
        self._login = login
        self._client_lock = threading.Lock()
        self._cached_client: S3Client | None = None
        self._is_directory_bucket = bucket.endswith(_DIRECTORY_BUCKET_SUFFIX)
        self._has_left_delete_marker = False
        # This time is by `time.monotonic`.
        self._silent_until = 0.0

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
            checksum = self._checksum_of(body)
            self._call(lambda: self._client.put_object(Bucket=self._bucket, Key=key, Body=body, **checksum), deadline)

    def write_if_unchanged(self, name: str, content: bytes, version: str | None, deadline: Deadline) -> bool:
        condition: _Condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}

        def upload() -> bool:
            try:
                self._client.put_object(
                    Bucket=self._bucket,
                    Key=self._key_of(name),
                    Body=content,
                    # An object that is written in this way changes, so a cache in front of the bucket must ask again.
                    CacheControl="no-cache",
                    **condition,
                    **self._checksum_of(content),
                )
            except exceptions.ClientError as error:
                if _error_code(error) in _UNMET_CONDITION_CODES:
                    return False
                raise
            return True

        return self._call(upload, deadline)

    def stat(self, name: str, deadline: Deadline) -> Item | None:
        # The answer to HEAD has no body, so it does not tell a missing bucket from a missing key.
        for item in self.items(name, deadline):
            if item.name == name:
                return item
        return None

    def items(self, prefix: str, deadline: Deadline) -> list[Item]:
        pages = self._list_objects(prefix)
        items = []
        while (page := self._call(partial(next, pages, None), deadline)) is not None:
            items += page
        return items

    def delete(self, name: str, deadline: Deadline) -> None:
        key = self._key_of(name)
        with suppress(Missing):
            response = self._call(lambda: self._client.delete_object(Bucket=self._bucket, Key=key), deadline)
            if response.get("DeleteMarker"):
                self._has_left_delete_marker = True

    def keeps_deleted_items(self, deadline: Deadline) -> bool:
        if self._has_left_delete_marker:
            return True
        try:
            versioning = self._call(lambda: self._client.get_bucket_versioning(Bucket=self._bucket), deadline)
        except ServiceFault:
            # The key need not be allowed to ask, and not every server knows the question.
            return False
        return "Status" in versioning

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

    def _checksum_of(self, content: bytes) -> _Checksum:
        """A bucket under Object Lock takes no upload without a checksum. Only a directory bucket refuses MD5."""
        if self._is_directory_bucket:
            return {}
        digest = hashlib.md5(content, usedforsecurity=False).digest()
        return {"ContentMD5": base64.b64encode(digest).decode()}

    def _list_objects(self, prefix: str) -> Iterator[list[Item]]:
        """Yield the items page by page."""
        key_prefix = self._key_of(prefix)
        listed_prefix = key_prefix
        if self._is_directory_bucket:
            # Such a bucket lists only by a prefix that ends in a slash.
            listed_prefix = key_prefix[: key_prefix.rfind("/") + 1]
        paginator = self._client.get_paginator("list_objects_v2")
        for page in paginator.paginate(Bucket=self._bucket, Prefix=listed_prefix):
            yield [
                Item(
                    name=self._name_of(s3_object["Key"]),
                    size=s3_object["Size"],
                    modified=s3_object["LastModified"].timestamp(),
                    version=s3_object["ETag"],
                )
                for s3_object in page.get("Contents", ())
                if s3_object["Key"].startswith(key_prefix)
            ]

    def _list_uploads(self, prefix: str) -> list[Item]:
        paginator = self._client.get_paginator("list_multipart_uploads")
        items = []
        # MinIO takes a prefix for an exact key, so the uploads of the whole bucket are listed.
        for page in paginator.paginate(Bucket=self._bucket):
            for upload in page.get("Uploads", ()):
                name = self._name_of(upload["Key"])
                if not upload["Key"].startswith(self._key_of(prefix)) or not layout.is_ours(name):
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
            checksum = self._checksum_of(content)
            response = self._client.upload_part(
                Bucket=self._bucket, Key=key, UploadId=upload_id, PartNumber=number, Body=content, **checksum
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
        return self._wait_for(self._start(request, deadline), deadline)

    def _start(self, request: Callable[[], T], deadline: Deadline) -> BackgroundCall[T]:
        deadline.check()
        if time.monotonic() < self._silent_until:
            raise self._fault(_SILENT_SERVER)
        return BackgroundCall(request)

    def _call_concurrently(self, requests: Iterable[Callable[[], T]], deadline: Deadline) -> Iterator[T]:
        """Make a few requests at a time, and yield their results in the sequence of the requests."""
        running: deque[BackgroundCall[T]] = deque()
        for request in requests:
            running.append(self._start(request, deadline))
            if len(running) == _CONCURRENT_PIECES:
                yield self._wait_for(running.popleft(), deadline)
        while running:
            yield self._wait_for(running.popleft(), deadline)

    def _wait_for(self, call: BackgroundCall[T], deadline: Deadline) -> T:
        """Return the result of a request. Its error becomes Missing or a ServiceFault."""
        give_up_at = time.monotonic() + _REQUEST_SECONDS

        def check() -> None:
            deadline.check()
            if time.monotonic() > give_up_at:
                raise TimeoutError

        try:
            return call.result(check)
        except _REQUEST_ERRORS as error:
            if _error_code(error) == "NoSuchKey":
                raise Missing from None
            if isinstance(error, _TIMEOUT_ERRORS):
                self._silent_until = time.monotonic() + _OUTAGE_SECONDS
            raise self._fault(_explain(error, self._purpose)) from error

    def _fault(self, problem: str) -> ServiceFault:
        server = f" at {self._endpoint}" if self._endpoint else ""
        return ServiceFault(f"cannot use the {self._purpose.noun} {self.location}{server}: {problem}")


def _make_client(endpoint: str | None, login: tuple[str, str] | None) -> "S3Client":
    config = Config(
        connect_timeout=_CONNECT_SECONDS,
        read_timeout=_READ_SECONDS,
        retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
        max_pool_connections=_MOST_CONNECTIONS,
        # A server of one's own seldom has a host name for each bucket.
        s3={"addressing_style": "path" if endpoint else "auto"},
        request_checksum_calculation=_checksum_setting("AWS_REQUEST_CHECKSUM_CALCULATION"),
        response_checksum_validation=_checksum_setting("AWS_RESPONSE_CHECKSUM_VALIDATION"),
    )
    if login is None:
        session = boto3.Session()
    else:
        access_key, secret_key = login
        session = boto3.Session(aws_access_key_id=access_key, aws_secret_access_key=secret_key)
    return session.client("s3", endpoint_url=endpoint, config=config)


def _checksum_setting(variable: str) -> Literal["when_required"] | None:
    """Return None, which lets boto3 read the variable, if the user has set that."""
    if os.environ.get(variable):
        return None
    # Many servers other than Amazon's refuse boto3's own checksums, and every blob has its own hash.
    return "when_required"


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


def _explain(error: Exception, purpose: Purpose) -> str:
    code = _error_code(error)
    secret_key_variable, access_key_variable = purpose.login
    login_hint = f"Check {purpose.key}.credentials, or {access_key_variable} and {secret_key_variable}."
    if code == "NoSuchBucket":
        return f"there is no such bucket. Make it, or correct {purpose.key}.url."
    if code in _BAD_LOGIN_CODES:
        return f"the server refused the login ({code}). {login_hint}"
    if isinstance(error, exceptions.NoCredentialsError):
        return f"there is no login. {login_hint}"
    if isinstance(error, exceptions.EndpointConnectionError | exceptions.ConnectTimeoutError):
        return "cannot connect to the server"
    if isinstance(error, exceptions.ReadTimeoutError | TimeoutError):
        return _SILENT_SERVER
    return str(error)
