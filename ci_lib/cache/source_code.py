"""The variables and the programs that source code asks for by name, as with `getenv("MODE")`.

A script does not name every file that it leads to. CMake reads its subfolders, Python imports modules, and a test is
compiled from anything.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ci_lib.cache.scripts import ScriptNames
from ci_lib.cache.selection import Selection
from ci_lib.cache.sources import Sources

# A larger file is generated, or is data.
_MOST_READ_BYTES = 1024 * 1024


@dataclass(frozen=True)
class SourceNames:
    variables: frozenset[str]
    programs: frozenset[str]


@dataclass(frozen=True)
class _Language:
    endings: tuple[str, ...]
    # The group of each pattern is a name.
    variable: re.Pattern[bytes]
    program: re.Pattern[bytes]


_CMAKE = _Language(
    endings=("CMakeLists.txt", ".cmake", "CMakePresets.json"),
    variable=re.compile(rb"(?:ENV|env)\{(\w+)\}"),
    program=re.compile(rb'(?:COMMAND|(?:find_program|add_test)\(\s*[^\s()]+(?:\s+NAMES)?)\s+"?([\w./+-]+)'),
)
_PYTHON = _Language(
    endings=(".py",),
    variable=re.compile(rb"""env(?:iron(?:\.get\(|\[)|\()\s*["'](\w+)["']"""),
    program=re.compile(rb"""(?:run|call|check_output|Popen|system)\([\s\[(]*f?["']([\w./+-]+)"""),
)
_C_FAMILY = _Language(
    endings=(".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".h", ".hh", ".hpp", ".cuh"),
    variable=re.compile(rb'getenv\s*\(\s*"(\w+)"'),
    program=re.compile(rb'system\s*\(\s*"([\w./+-]+)'),
)


def read_source_code(script_names: ScriptNames, sources: Sources, ignore: Sequence[str]) -> SourceNames:
    """Return the names in the source files of each language that the scripts run."""
    selection = Selection(ignore=ignore)
    variables: set[bytes] = set()
    programs: set[bytes] = set()
    for language in _languages_run_by(script_names):
        names = [name for name in sources.names if name.endswith(language.endings) and selection.counts(name)]
        for code in _contents_of(names, sources):
            variables.update(language.variable.findall(code))
            programs.update(language.program.findall(code))
    return SourceNames(frozenset(map(os.fsdecode, variables)), frozenset(map(os.fsdecode, programs)))


def _languages_run_by(script_names: ScriptNames) -> Iterator[_Language]:
    if script_names.may_run("cmake|ctest"):
        yield _CMAKE
    if script_names.may_run("python[0-9.]*|pytest"):
        yield _PYTHON
    # A stage that only compiles the code does not run it.
    if script_names.has_suites or script_names.may_run("ctest"):
        yield _C_FAMILY


def _contents_of(names: Sequence[str], sources: Sources) -> Iterator[bytes]:
    for name in names:
        sources.deadline.check()
        path = f"{sources.root}/{name}"
        if os.path.isfile(path) and not os.path.islink(path):
            with open(path, "rb") as file:
                yield file.read(_MOST_READ_BYTES)
