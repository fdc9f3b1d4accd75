"""Digests of the things that a fingerprint is made of."""

import hashlib
import json

_DIGEST_BYTES = 16


def digest_of(*parts: object) -> str:
    """Return a digest of values that JSON can hold. The order of a mapping's keys does not count."""
    return digest_of_bytes(json.dumps(parts, sort_keys=True).encode())


def digest_of_bytes(content: bytes) -> str:
    return new_hash(content).hexdigest()


def new_hash(content: bytes = b"") -> "hashlib.blake2b":
    return hashlib.blake2b(content, digest_size=_DIGEST_BYTES)
