"""The artifact in which a stage hands the times of all its files to the end of the run, where they are recorded.

It is a JSON list of `[source, object, seconds]`, compressed with gzip. `run.json` has only the slowest files.
"""

import gzip
import json
import zlib
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from ci_lib.costs.model import CompiledFile, FileTimes
from ci_lib.errors import UsageError

# Jenkinsfile.j2 has this name too.
NAME = "compile-times.json.gz"

# No compilation takes anything like a year.
_Seconds = Annotated[float, Field(ge=0, le=365 * 24 * 3600)]


def write_times(path: Path, times: FileTimes) -> None:
    entries = [[*file, seconds] for file, seconds in times.items()]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps(entries).encode()))


def read_times(path: Path) -> FileTimes:
    """Raise UsageError if the file is missing or damaged."""
    try:
        content = gzip.decompress(path.read_bytes())
        entries = TypeAdapter(list[tuple[str, str, _Seconds | None]]).validate_json(content)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise UsageError(f"cannot read {path} ({type(error).__name__})") from error
    return {CompiledFile(source, object_name): seconds for source, object_name, seconds in entries}
