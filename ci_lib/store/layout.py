"""The name of everything in a store. Users' text is hashed, so any text is safe on any file system."""

import hashlib
import json
import re

from ci_lib.store.model import FORMAT, Entry

ROOT = f"ci-lib-v{FORMAT}/"
BLOBS = f"{ROOT}blobs/"
ENTRIES = f"{ROOT}entries/"
USED = f"{ROOT}used/"
PINS = f"{ROOT}pins/"
NOTICES = f"{ROOT}pruning/"

SHA256 = re.compile("[0-9a-f]{64}")
_ID = "[0-9a-f]{32}"
_OURS = re.compile(
    rf"{BLOBS}[0-9a-f]{{2}}/{SHA256.pattern}|{ENTRIES}{_ID}/{_ID}\.json|({USED}|{NOTICES}){_ID}"
    rf"|{PINS}{_ID}-({_ID}|{SHA256.pattern})"
)


def is_ours(name: str) -> bool:
    return bool(_OURS.fullmatch(name))


def _id(*words: str) -> str:
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()[:32]


def blob(sha256: str) -> str:
    return f"{BLOBS}{sha256[:2]}/{sha256}"


def hash_of(blob_name: str) -> str:
    return blob_name.rpartition("/")[2]


def entry_folder(pipeline: str, stage: str, scope: str, *, keyed: bool = True) -> str:
    return f"{ENTRIES}{_id(pipeline, stage, scope, 'keyed' if keyed else 'handed')}/"


def entry_path(shelf_name: str, key: str) -> str:
    return f"{shelf_name}{_id(key)}.json"


def place_of(entry: Entry) -> str:
    return entry_path(entry_folder(entry.pipeline, entry.stage, entry.scope, keyed=bool(entry.parts)), entry.key)


def entry_id(place_name: str) -> str:
    return _id(place_name)


def used(place_name: str) -> str:
    return USED + entry_id(place_name)


def pins_of(run: str) -> str:
    """A pin's name goes on with a blob's hash or an entry's id."""
    return f"{PINS}{_id(run)}-"
