"""Finds the test programs that a suite's globs match."""

import os
import re
import shlex
from collections import Counter

from ci_lib.config.root_paths import TOP
from ci_lib.errors import StageFailed
from ci_lib.testing.launcher import REPORT
from ci_lib.testing.queries import ask
from ci_lib.testing.runners.base import SuiteContext

_WILDCARDS = re.compile(r"(\*+|\?|\[[!^]?[\w.-]+\])")


def find_programs(context: SuiteContext) -> dict[str, str]:
    """Return each program's name with its path in the session. Every glob must match one, unless it excludes.

    The name is that of its file. Where two files have the same, it is the path as the suite would spell it.
    """
    paths: dict[str, None] = {}
    for glob in context.suite.path:
        if glob.startswith("!"):
            for path in _matching_files(context, glob.removeprefix("!")):
                paths.pop(path, None)
            continue
        matches = _matching_files(context, glob)
        if not matches:
            raise StageFailed(
                f"suite {context.name}: no file matches {glob}",
                hint="A relative path is in the workspace, and an absolute one is under $CI_PREFIX.",
            )
        paths.update(dict.fromkeys(matches))

    name_counts = Counter(os.path.basename(path) for path in paths)
    programs = {}
    for path in paths:
        name = os.path.basename(path)
        if name_counts[name] > 1:
            name = _as_suite_spells_it(context, path)
        programs[name] = path
    return programs


def _as_suite_spells_it(context: SuiteContext, path: str) -> str:
    if path.startswith(f"{context.root}/"):
        return path.removeprefix(f"{context.root}/")
    if path.startswith(f"{context.checkout}/"):
        return TOP + path.removeprefix(f"{context.checkout}/")
    return path.removeprefix(context.prefix)


def script_to_run_each(context: SuiteContext) -> str:
    """Return a script that runs the suite's programs one by one, and fails if any does."""
    lines = ["shopt -s nullglob globstar", "declare -A is_wanted", "programs=()"]
    for glob in context.suite.path:
        pattern = _bash_pattern(context, glob.removeprefix("!"))
        if glob.startswith("!"):
            lines.append(f"for path in {pattern}; do is_wanted[$path]=; done")
        else:
            lines.append(f'for path in {pattern}; do is_wanted[$path]=yes; programs+=("$path"); done')
    lines.append(f"""
        status=0
        for path in "${{programs[@]}}"; do
            if [[ -d $path || -z ${{is_wanted[$path]}} ]]; then continue; fi
            echo "--- $path"
            "$path" {context.quoted_args} "$@" || status=$?
        done
        exit $status
    """)
    return "\n".join(lines)


def _bash_pattern(context: SuiteContext, glob: str) -> str:
    start, rest = context.split(glob)
    # The pieces at odd positions are wildcards. All else is quoted, so that it stays text.
    pieces = _WILDCARDS.split(rest)
    pattern = "".join(piece if position % 2 else shlex.quote(piece) for position, piece in enumerate(pieces))
    return shlex.quote(start) + pattern


def _matching_files(context: SuiteContext, glob: str) -> list[str]:
    """Let the session's bash expand a glob, since only it can see the files of a container."""
    script = f"""
        shopt -s nullglob globstar
        for path in {_bash_pattern(context, glob)}; do
            # A link that leads nowhere counts, so that its test fails and does not vanish.
            if [[ ! -d $path && (-e $path || -L $path) ]]; then printf '%s\\0' "$path"; fi
        done >{REPORT}
    """
    listing = os.fsdecode(ask(context.launcher, script).report)
    return sorted(os.path.normpath(path) for path in listing.split("\0")[:-1])
