"""Tells which result files a case wrote, so that nothing that was there before passes for its results."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ci_lib.perf.formats import ResultFile
from ci_lib.results.benchmarks import CaseNote
from ci_lib.system import files, globs
from ci_lib.workspace.files import FileStamp, WorkspaceFiles

# A file that is written twice within one tick of the file system's clock keeps its modification time.
_CLOCK_TICK_SECONDS = 0.011


class _Content(NamedTuple):
    """What a file held before a case ran."""

    stamp: FileStamp
    size: int
    digest: bytes


class ResultFileWatch:
    """Watches the files that match one benchmark's `result_files`, from case to case."""

    def __init__(self, workspace_files: WorkspaceFiles, patterns: Sequence[str]) -> None:
        self._workspace_files = workspace_files
        self._patterns = patterns
        self._contents: dict[str, _Content] = {}
        # For each case that wrote any file, the globs that it wrote none for.
        self._unmatched_by_case: dict[str, list[str]] = {}

    def before_case(self) -> None:
        """Remember what the files hold."""
        contents = {}
        for name, stamp in self._workspace_files.stamps(self._patterns).items():
            content = self._contents.get(name)
            if content is None or content.stamp != stamp:
                path = self._workspace_files.root / name
                size = path.stat().st_size
                content = _Content(stamp, size, _digest_of_start(path, size))
            contents[name] = content
        self._contents = contents
        if contents:
            time.sleep(_CLOCK_TICK_SECONDS)

    def after_case(self, case: str) -> list[ResultFile]:
        """Return the files that the case has written or added to."""
        # A file keeps its stamp if it is only renamed.
        old_stamps = {content.stamp for content in self._contents.values()}
        written = {}
        for name, stamp in self._workspace_files.stamps(self._patterns).items():
            if stamp not in old_stamps:
                path = self._workspace_files.root / name
                written[name] = ResultFile(path, _size_of_old_lines(path, self._contents.get(name)))
        if written:
            self._unmatched_by_case.setdefault(case, list(self._globs_without_match(list(written))))
        return list(written.values())

    def missing_files(self) -> Iterator[CaseNote]:
        """Yield a failure for each glob that lacks its file. Call it once every case has run.

        Cases may each have a glob of their own. But if one case writes a file for every glob, then all must.
        """
        unmatched_lists = self._unmatched_by_case.values()
        one_case_wrote_all = not all(unmatched_lists)
        cases_without = Counter(pattern for unmatched in unmatched_lists for pattern in set(unmatched))
        for case, unmatched in self._unmatched_by_case.items():
            for pattern in unmatched:
                if one_case_wrote_all or cases_without[pattern] == len(unmatched_lists):
                    yield CaseNote(case=case, reason=f"results are missing: it wrote nothing that matches {pattern}")

    def _globs_without_match(self, names: Sequence[str]) -> Iterator[str]:
        wanted_patterns = [pattern for pattern in self._patterns if not pattern.startswith("!")]
        if len(wanted_patterns) == 1:
            return
        for pattern in wanted_patterns:
            if set(globs.find(self._workspace_files.root, [pattern])).isdisjoint(names):
                yield pattern


def _size_of_old_lines(path: Path, before: _Content | None) -> int:
    """Return the size that the file had before, if lines have only been added to it since, and otherwise 0."""
    if before is None or not 0 < before.size < path.stat().st_size:
        return 0
    with path.open("rb") as file:
        file.seek(before.size - 1)
        ended_with_newline = file.read(1) == b"\n"
    if ended_with_newline and _digest_of_start(path, before.size) == before.digest:
        return before.size
    return 0


def _digest_of_start(path: Path, size: int) -> bytes:
    digest = hashlib.sha256()
    bytes_left = size
    for chunk in files.chunks(path):
        digest.update(chunk[:bytes_left])
        bytes_left -= len(chunk)
        if bytes_left <= 0:
            break
    return digest.digest()
