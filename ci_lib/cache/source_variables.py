"""The variables that source code asks for by name, as with `getenv("MODE")`.

A script does not name every file that it leads to. CMake reads its subfolders, Python imports modules, and a test is
compiled from anything.
"""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ci_lib.cache.scripts import ScriptNames
from ci_lib.system.cancellation import Deadline

# A larger file is generated, or is data.
_MOST_READ_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Language:
    endings: tuple[str, ...]
    # Its group is the variable's name. Each pattern starts with plain text, which keeps the search fast.
    reference: re.Pattern[bytes]
    is_run_by: Callable[[ScriptNames], bool]


_LANGUAGES = (
    Language(
        endings=("CMakeLists.txt", ".cmake", "CMakePresets.json"),
        reference=re.compile(rb"(?:ENV|env)\{(\w+)\}"),
        is_run_by=lambda names: names.runs("cmake|ctest"),
    ),
    Language(
        endings=(".py",),
        reference=re.compile(rb"""env(?:iron(?:\.get\(|\[)|\()\s*["'](\w+)["']"""),
        is_run_by=lambda names: names.runs_python,
    ),
    Language(
        endings=(".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".h", ".hh", ".hpp", ".cuh"),
        reference=re.compile(rb'getenv\s*\(\s*"(\w+)"'),
        is_run_by=lambda names: names.runs_tests,
    ),
)


def languages_run_by(names: ScriptNames) -> list[Language]:
    return [language for language in _LANGUAGES if language.is_run_by(names)]


def variables_read_by(language: Language, root: Path, names: Iterable[str], deadline: Deadline) -> set[str]:
    """Return the variables that the files read."""
    variables: set[bytes] = set()
    for name in names:
        path = f"{root}/{name}"
        if os.path.isfile(path) and not os.path.islink(path):
            deadline.check()
            with open(path, "rb") as file:
                variables.update(language.reference.findall(file.read(_MOST_READ_BYTES)))
    return {variable.decode() for variable in variables}
