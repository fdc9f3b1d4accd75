"""How the history's tables hold text and times.

Users' text is stored as ASCII JSON in a `details` column, and is found by its `digest`, because the databases differ
in collation, in the length of an index, and in which characters they accept. A `time` counts microseconds since 1970.
"""

import hashlib
import json
import zlib
from datetime import datetime, timedelta, timezone
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.mysql import LONGBLOB, LONGTEXT

# MySQL's plain types hold only 64 KiB.
TEXT = sa.Text().with_variant(LONGTEXT(), "mysql")
BYTES = sa.LargeBinary().with_variant(LONGBLOB(), "mysql")

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def digest(*parts: str) -> str:
    """Return the key of fixed length that a row with these texts is found by."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def to_microseconds(time: datetime) -> int:
    """Return a time as the tables store it."""
    if time.tzinfo is None:
        # Take it as UTC, not as local time, so that every machine reads it alike.
        time = time.replace(tzinfo=timezone.utc)
    return (time - _EPOCH) // timedelta(microseconds=1)


def from_microseconds(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def pack(value: object) -> bytes:
    """Return a value as a binary column holds it: as JSON, compressed with zlib."""
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode())


def unpack(content: bytes) -> list[Any]:
    return list(json.loads(zlib.decompress(content)))


def insert_row(session: sa.Connection, table: sa.Table, row: dict[str, object]) -> int:
    """Add a row, and return its id."""
    primary_key = session.execute(sa.insert(table), row).inserted_primary_key
    assert primary_key is not None
    return int(primary_key.id)
