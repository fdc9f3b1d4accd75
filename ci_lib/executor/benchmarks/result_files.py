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
from ci_lib.workspace.files import FileStamp, WorkspaceFiles, shortened_path

# A file that is written twice within one tick of the file system's clock keeps its modification time.
_CLOCK_TICK_SECONDS = 0.011


class _Content(NamedTuple):
    """What a file held before a case ran."""

    size: int
    digest: bytes


class ResultFileWatch:
    """Watches the files that match one benchmark's `result_files`, from case to case."""

    def __init__(self, workspace_files: WorkspaceFiles, patterns: Sequence[str]) -> None:
        self._workspace_files = workspace_files
        self._search = globs.Search(workspace_files.root, patterns, is_repeated=True)
        wanted_patterns = [pattern for pattern in patterns if not pattern.startswith("!")]
        self._matchers = {pattern: globs.matcher_from_root([pattern]) for pattern in wanted_patterns}
        # These are as the last case left them. Before the first case, the files have not been looked at.
        self._stamps: dict[str, FileStamp] | None = None
        self._contents: dict[str, _Content] = {}
        # For each case that wrote any file, the globs that it wrote none for.
        self._unmatched_by_case: dict[str, list[str]] = {}
        self._unreadable: dict[str, CaseNote] = {}

    def before_case(self) -> None:
        """See to it that whatever the case writes will show."""
        if self._stamps is None:
            self._stamps = self._workspace_files.stamps(self._search)
            for name in filter(self._workspace_files.is_readable, self._stamps):
                self._remember_content(name)
        if self._stamps:
            time.sleep(_CLOCK_TICK_SECONDS)

    def after_case(self, case: str) -> list[ResultFile]:
        """Return the files that the case has written or added to."""
        assert self._stamps is not None
        # A file keeps its stamp if it is only renamed.
        old_stamps = set(self._stamps.values())
        self._stamps = self._workspace_files.stamps(self._search)
        written = {}
        for name, stamp in self._stamps.items():
            if stamp in old_stamps or self._workspace_files.is_alias_of_folder(name):
                continue
            if not self._workspace_files.is_readable(name):
                reason = f"results are missing: {shortened_path(name)} is not a readable file inside the workspace"
                self._unreadable.setdefault(case, CaseNote(case=case, reason=reason))
                continue
            path = self._workspace_files.root / name
            written[name] = ResultFile(path, _size_of_old_lines(path, self._contents.get(name)))
            self._remember_content(name)
        for name in self._contents.keys() - self._stamps.keys():
            del self._contents[name]
        if written:
            unmatched = [pattern for pattern, matches in self._matchers.items() if not any(map(matches, written))]
            self._unmatched_by_case.setdefault(case, unmatched)
        return list(written.values())

    def missing_files(self) -> Iterator[CaseNote]:
        """Yield a failure for each glob that lacks its file. Call it once every case has run.

        Cases may each have a glob of their own. But if one case writes a file for every glob, then all must.
        """
        yield from self._unreadable.values()
        unmatched_lists = self._unmatched_by_case.values()
        one_case_wrote_all = not all(unmatched_lists)
        cases_without = Counter(pattern for unmatched in unmatched_lists for pattern in set(unmatched))
        for case, unmatched in self._unmatched_by_case.items():
            for pattern in unmatched:
                if one_case_wrote_all or cases_without[pattern] == len(unmatched_lists):
                    glob = self._workspace_files.as_written(pattern)
                    yield CaseNote(case=case, reason=f"results are missing: it wrote nothing that matches {glob}")

    def _remember_content(self, name: str) -> None:
        path = self._workspace_files.root / name
        size = path.stat().st_size
        self._contents[name] = _Content(size, _digest_of_start(path, size))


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
