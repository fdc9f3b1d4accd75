"""What a key knows the files of an earlier stage by.

An archive of outputs holds its files' times, which a build tool needs. So equal files that are built again make
another archive, although no later stage would do anything else with them.
"""

import hashlib
import json
import tarfile
from pathlib import Path

from ci_lib.results.run import StageResult, StoredFile
from ci_lib.system.cancellation import Deadline

_CHUNK_BYTES = 1024 * 1024


def digest_of_content(file: StoredFile) -> str:
    return file.content_digest or file.sha256


def with_content_digest(result: StageResult, run_folder: Path, deadline: Deadline) -> StageResult:
    """Return the result so that its outputs, if it has any, carry a digest that leaves out their times."""
    if result.outputs is None:
        return result
    digest = _digest_without_times(run_folder / result.outputs.path, deadline)
    outputs = result.outputs.model_copy(update={"content_digest": digest})
    return result.model_copy(update={"outputs": outputs})


def _digest_without_times(path: Path, deadline: Deadline) -> str:
    digest = hashlib.sha256()
    with tarfile.open(path) as archive:
        for entry in archive:
            deadline.check()
            digest.update(json.dumps([entry.name, ord(entry.type), entry.mode, entry.linkname, entry.size]).encode())
            content = archive.extractfile(entry) if entry.isreg() else None
            while content and (chunk := content.read(_CHUNK_BYTES)):
                deadline.check()
                digest.update(chunk)
    return digest.hexdigest()
