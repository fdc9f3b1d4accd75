"""The digest of each file that a build or a test may read."""

import os
import re
import shlex
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from ci_lib.impact.digests import digest_of, new_hash
from ci_lib.ninja.paths import LinkResolver, Names, is_outside
from ci_lib.system import files, walking
from ci_lib.system.cancellation import Deadline
from ci_lib.testing.launcher import REPORT, Launcher
from ci_lib.testing.queries import ask

MISSING = "missing"

_C_FAMILY_SUFFIXES = (
    *(".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".hip"),
    *(".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh", ".inc", ".inl", ".ipp", ".tpp", ".tcc"),
)
# A file that asks whether a header exists depends on the answer, although no scan lists a header that is not included.
# Projects wrap the probe in macros such as FMT_HAS_INCLUDE, whose uses count like its own.
_PROBE_PATTERN = r"(_has_include|_HAS_INCLUDE|__has_include_next|__has_embed) *\([^)]*\)"
_PROBE = re.compile(_PROBE_PATTERN.encode())
_PROBE_WRAPPER = re.compile(rb"define +\w*_(?:has_include|HAS_INCLUDE)\(.*")
_PROBED_NAME = re.compile(r'\(\s*[<"](?:[^>"]*/)?([^>"/]+)[>"]')
# A larger file is data, in which neither a probe nor the workspace's path is looked for.
_LARGEST_SOURCE_BYTES = 16 << 20


def is_c_family(name: str) -> bool:
    return name.endswith(_C_FAMILY_SUFFIXES)


class FileTable:
    """Knows which files the workspace has, and gives the digest of any file by its name. See `Names`."""

    def __init__(
        self, names: Names, launcher: Launcher, deadline: Deadline, is_left_out: Callable[[str], bool]
    ) -> None:
        """`is_left_out` is asked for each file and folder whether the listing should pass it over."""
        # Every digest that has been asked for.
        self.digests: dict[str, str] = {}
        self._names = names
        self._links = LinkResolver(names.workspace)
        self._launcher = launcher
        self._deadline = deadline
        entries = walking.walk(names.workspace, on_error=walking.raise_error, skip=is_left_out)
        self.listing = [entry.name for entry in entries if not entry.is_folder and not entry.is_special]
        self._names_by_base_name: dict[str, list[str]] = defaultdict(list)
        for name in self.listing:
            self._names_by_base_name[os.path.basename(name)].append(name)
        self._names_of_c_family = digest_of([name for name in self.listing if is_c_family(name)])

    def digest(self, name: str) -> str:
        if name not in self.digests:
            self.read([name])
        return self.digests[name]

    def links_to_folders(self) -> list[str]:
        return [name for name in self.listing if os.path.isdir(os.path.join(self._names.workspace, name))]

    def read(self, file_names: Iterable[str]) -> None:
        """Work out the digests of many files at once, which is much faster for those outside the workspace."""
        new_names = [name for name in dict.fromkeys(file_names) if name not in self.digests]
        self._read_in_session([name for name in new_names if self._is_out_of_reach(name)])
        for name in new_names:
            if name not in self.digests:
                self._deadline.check()
                self.digests[name] = self._digest_in_workspace(self._names.workspace / name)

    def _is_out_of_reach(self, name: str) -> bool:
        """Return whether only the session can read the file, since it or a link to it leads out of the workspace."""
        return is_outside(name) or is_outside(self._links.real_name(name))

    def _digest_in_workspace(self, path: Path) -> str:
        try:
            status = path.stat()
        except OSError:
            return MISSING
        if not stat.S_ISREG(status.st_mode):
            # What a folder holds is in the listing under its own names, but a link may lead to another folder.
            return digest_of(os.path.relpath(path.resolve(), self._names.workspace.resolve()))
        is_executable = bool(status.st_mode & stat.S_IXUSR)
        if status.st_size > _LARGEST_SOURCE_BYTES:
            return digest_of(files.sha256_of(path, self._deadline.check), is_executable)
        content = path.read_bytes()
        content_digest = new_hash(self._names.portable_bytes(content)).hexdigest()
        probes = [os.fsdecode(match[0]) for match in _PROBE.finditer(_PROBE_WRAPPER.sub(b"", content))]
        return digest_of(content_digest, is_executable, self._answers_to(probes))

    def _answers_to(self, probes: Iterable[str]) -> list[object]:
        """Return the files of the workspace that could decide what `__has_include` says."""
        answers: list[object] = []
        for probe in probes:
            probed_name = _PROBED_NAME.search(probe)
            if probed_name:
                answers.append(self._names_by_base_name.get(probed_name[1], []))
            else:
                # A macro could stand for any header.
                answers.append(self._names_of_c_family)
        return answers

    def _read_in_session(self, file_names: list[str]) -> None:
        if not file_names:
            return
        names_by_path = {self._names.in_session(name): name for name in file_names}
        listing = shlex.quote(
            self._launcher.write_file("files-to-hash", "".join(f"{path}\0" for path in names_by_path))
        )
        script = f"""
            {{
                xargs -0 sha256sum --zero -- <{listing}
                printf '\\0'
                xargs -0 grep -sHoIZE -e {shlex.quote(_PROBE_PATTERN)} -- <{listing}
            }} >{REPORT}
        """
        report = b"\0" + ask(self._launcher, script).report
        sums, _, probe_lines = os.fsdecode(report).partition("\0\0")
        probes = defaultdict(list)
        for line in probe_lines.splitlines():
            path, _, probe = line.partition("\0")
            # A system's header that passes a macro on is no reason to take every new file for an answer.
            if _PROBED_NAME.search(probe):
                probes[path].append(probe)

        self.digests |= dict.fromkeys(file_names, MISSING)
        for line in filter(None, sums.split("\0")):
            sha256, _, path = line.partition("  ")
            self.digests[names_by_path[path]] = digest_of(sha256, self._answers_to(probes[path]))
