"""How the history's tables hold text and times.

Users' text is stored as ASCII JSON in a `details` column, and is found by its `digest`, because the databases differ
in collation, in the length of an index, and in which characters they accept. A `time` counts microseconds since 1970.
"""

import hashlib
import json
from datetime import datetime, timedelta, timezone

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
