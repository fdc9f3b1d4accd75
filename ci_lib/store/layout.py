"""The name of everything in a store. Users' text is hashed, so any text is safe on any file system.

    ci-lib-v1/blobs/<2 digits>/<SHA-256>        the content of a deb or of an archive of outputs
    ci-lib-v1/entries/<stage id>/<key id>.json  an entry: one pass of a stage, which names its blobs
    ci-lib-v1/used/<entry id>                   an empty marker, whose time is that of the entry's last use
    ci-lib-v1/pins/<run id>-<target>            an empty pin, which keeps a prune from a blob or an entry
    ci-lib-v1/pruning/<random id>               a notice of the blobs that a prune is about to remove

Every release that shares a store must arrive at the same names, so nothing that is hashed here may change.
"""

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
_ID_LENGTH = 32
_ID = f"[0-9a-f]{{{_ID_LENGTH}}}"
_OWN_NAME_PATTERNS = (
    rf"{BLOBS}[0-9a-f][0-9a-f]/{SHA256.pattern}",
    rf"{ENTRIES}{_ID}/{_ID}\.json",
    rf"{USED}{_ID}",
    rf"{PINS}{_ID}-({_ID}|{SHA256.pattern})",
    rf"{NOTICES}{_ID}",
)
_OWN_NAME = re.compile("|".join(_OWN_NAME_PATTERNS))


def is_ours(name: str) -> bool:
    """Return whether ci-lib could have written an item of this name. All others are left alone."""
    return _OWN_NAME.fullmatch(name) is not None


def blob_path(sha256: str) -> str:
    return f"{BLOBS}{sha256[:2]}/{sha256}"


def blob_hash(path: str) -> str:
    """Return the SHA-256 that a blob's path names."""
    return path.rpartition("/")[2]


def entry_folder(pipeline: str, stage: str, scope: str, *, reusable: bool = True) -> str:
    """Return the folder of a stage's entries. Those that only hand files on lie apart, so no lookup finds them."""
    kind = "keyed" if reusable else "handed"
    return f"{ENTRIES}{hashed_id(pipeline, stage, scope, kind)}/"


def entry_path(folder: str, key: str) -> str:
    return f"{folder}{hashed_id(key)}.json"


def path_of(entry: Entry) -> str:
    """Return the path at which this entry belongs."""
    folder = entry_folder(entry.pipeline, entry.stage, entry.scope, reusable=entry.is_reusable)
    return entry_path(folder, entry.key)


def entry_id(path: str) -> str:
    """Return the id by which pins and use markers name the entry at this path."""
    return hashed_id(path)


def use_marker_path(path: str) -> str:
    """Return the path of the marker that tells when the entry at this path was last used."""
    return USED + entry_id(path)


def pin_prefix(run_id: str) -> str:
    """Return how the names of all of a run's pins start."""
    return f"{PINS}{hashed_id(run_id)}-"


def pin_path(run_id: str, target: str) -> str:
    """Return the path of a run's pin on `target`, which is a blob's hash or an entry's id."""
    return pin_prefix(run_id) + target


def pin_target(path: str) -> str:
    """Return the blob's hash or the entry's id that a pin's path names."""
    return path.rpartition("-")[2]


def hashed_id(*words: str) -> str:
    encoded = json.dumps(words).encode()
    return hashlib.sha256(encoded).hexdigest()[:_ID_LENGTH]
