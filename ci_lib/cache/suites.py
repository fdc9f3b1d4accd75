"""What a stage's suites of tests run and read, although no step names it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from ci_lib.config.root_paths import TOP, Root
from ci_lib.config.tests import Suite
from ci_lib.system import globs

# The other runners start the tests' own programs.
_PROGRAMS_OF_RUNNERS = {"ctest": ("ctest",), "pytest": ("pytest", "python3")}
_PYTEST_SETTINGS = ("conftest.py", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def suite_commands(suites: Iterable[Suite]) -> set[str]:
    """Return the programs that the suites' runners start."""
    return {program for suite in suites for program in _PROGRAMS_OF_RUNNERS.get(suite.runner, ())}


def suite_files(suites: Iterable[Suite], root: str, source_names: Sequence[str]) -> list[str]:
    """Return those of the source files that the suites' paths lead to."""
    glob_lists = [suite_globs(suite, root) for suite in suites]
    matchers = [globs.matcher(patterns) for patterns in glob_lists if patterns]
    return [name for name in source_names if any(matches(name) for matches in matchers)]


def suite_globs(suite: Suite, root: str) -> list[str]:
    """Return globs, as `cache.paths` takes them, for the files of the workspace that make up the suite."""
    patterns = []
    for path in suite.path:
        # An absolute path is in a package, which has its own place in a key.
        is_in_package = os.path.isabs(path) and not path.startswith(TOP)
        if is_in_package or path.startswith("!"):
            continue
        file_path = PurePosixPath(Root(root).path(path.partition("::")[0]))
        if file_path != PurePosixPath(root):
            patterns.append(f"/{file_path}")
        else:
            patterns.append(Root(root).change_glob("*.py" if suite.runner == "pytest" else "CTestTestfile.cmake"))
        if suite.runner == "pytest":
            patterns += _pytest_settings_above(file_path)
    return patterns


def _pytest_settings_above(path: PurePosixPath) -> Iterator[str]:
    for folder in path.parents or [path]:
        for name in _PYTEST_SETTINGS:
            yield f"/{folder / name}"
