"""Asks CTest which tests a folder has, with their commands and properties."""

import json
import re
import shlex
from collections.abc import Sequence

from pydantic import JsonValue

from ci_lib.errors import StageFailed
from ci_lib.results.base import Record
from ci_lib.results.impact import Impact
from ci_lib.testing.capture import likely_message
from ci_lib.testing.launcher import REPORT, SCRATCH, Launcher
from ci_lib.testing.queries import ask

_NO_CTEST_STATUS = 127
_NO_TEST_FILE_STATUS = 66
_WORDS_OF_ERROR = 80
HINT_OF_OPTION = "If the project builds its tests only with an option, pass that option to cmake."

# CTest lists no command for a test whose program is not there yet, and makes the others absolute for this machine.
# With /bin/sh in front of each, it lists them all as they were written.
_LIST_COMMANDS_AS_WRITTEN = r"""
function(add_test)
    set(arguments "")
    math(EXPR last "${ARGC} - 1")
    foreach(index RANGE 1 ${last})
        string(APPEND arguments " \"\${ARGV${index}}\"")
    endforeach()
    cmake_language(EVAL CODE "_add_test(\"\${ARGV0}\" /bin/sh ${arguments})")
endfunction()
"""
# These settings of the caller would change how CTest reports, or which tests it takes.
CTEST_PREAMBLE = "unset CTEST_PROGRESS_OUTPUT CTEST_PARALLEL_LEVEL CTEST_OUTPUT_ON_FAILURE CTEST_NO_TESTS_ACTION\n"
# `include(CTest)` writes a default time limit into DartConfiguration.tcl.
_DEFAULT_TIMEOUT = re.compile(r"(?m)^TimeOut: *([0-9]+(?:\.[0-9]+)?)\s*$")
_CMAKE_SYNTAX = re.compile(r'[\\"$@]')


class Entry(Record):
    """One test of CTest. Two of them may have the same name."""

    name: str
    command: tuple[str, ...]
    # The values are as CTest's JSON has them.
    properties: dict[str, JsonValue] = {}

    @property
    def is_disabled(self) -> bool:
        return self.properties.get("DISABLED") is True


class Manifest(Record):
    """The tests of a CTest folder."""

    # An absolute path, as the session's commands see it.
    folder: str
    entries: tuple[Entry, ...]
    default_timeout: float | None = None
    # It is set for a package whose stage has `tests: changed`.
    impact: Impact | None = None

    def working_directory(self, entry: Entry) -> str:
        return str(entry.properties.get("WORKING_DIRECTORY", self.folder))


def cmake_string(text: str) -> str:
    """Return text as a quoted argument in CMake's language."""
    escaped = _CMAKE_SYNTAX.sub(lambda match: "\\" + match[0], text)
    return '"' + escaped.replace("\n", r"\n").replace("\r", r"\r") + '"'


def in_scratch_folder(test_file: str, folder: str, command: str) -> str:
    """Return a script that runs a command of CTest on our own test file, with the custom settings of `folder`.

    CTest writes into the folder that it runs in, which an installed one does not allow.
    """
    custom_settings = f"include({cmake_string(f'{folder}/CTestCustom.cmake')} OPTIONAL)"
    return f"""
        {CTEST_PREAMBLE}
        command -v ctest >/dev/null || exit {_NO_CTEST_STATUS}
        scratch=$(mktemp -d -p {SCRATCH}) && cd "$scratch" || exit
        cp {shlex.quote(test_file)} CTestTestfile.cmake
        printf '%s\\n' {shlex.quote(custom_settings)} >CTestCustom.cmake
        {command}
        status=$?
        cd / && rm -rf "$scratch"
        exit $status
    """


def list_folder(launcher: Launcher, folder: str, arguments: Sequence[str], owner: str) -> Manifest:
    """Return the tests of a folder. `owner` says in an error who asked, such as "package tests"."""
    test_file = launcher.write_file("listing.cmake", f"{_LIST_COMMANDS_AS_WRITTEN}subdirs({cmake_string(folder)})\n")
    quoted_folder = shlex.quote(folder)
    script = f"""
        [[ -f {quoted_folder}/CTestTestfile.cmake ]] || exit {_NO_TEST_FILE_STATUS}
        grep -s '^TimeOut:' {quoted_folder}/DartConfiguration.tcl
        {in_scratch_folder(test_file, folder, f"ctest --show-only=json-v1 {shlex.join(arguments)} >{REPORT}")}
    """
    reply = ask(launcher, script)
    if reply.exit_status == _NO_TEST_FILE_STATUS:
        raise StageFailed(
            f"{owner}: there is no CTestTestfile.cmake in {folder}",
            hint=f"It must be the build folder of a project that calls enable_testing(). {HINT_OF_OPTION}",
        )
    require_ctest(reply.exit_status, owner)
    entries = _parse_entries(reply.report) if reply.exit_status == 0 else None
    if entries is None:
        reason = " ".join(reply.output.split()[:_WORDS_OF_ERROR]) or likely_message(
            reply.report.decode(errors="replace")
        )
        raise StageFailed(
            f"{owner}: CTest cannot list the tests of {folder}: {reason}",
            hint="CTest must be 3.18 or later. A program that lists its own tests must be able to start here.",
        )
    timeout = _DEFAULT_TIMEOUT.search(reply.output)
    return Manifest(folder=folder, entries=entries, default_timeout=float(timeout[1]) if timeout else None)


def require_ctest(exit_status: int | None, owner: str) -> None:
    if exit_status == _NO_CTEST_STATUS:
        raise StageFailed(f"{owner}: ctest is not installed", hint="Install CMake where this stage runs.")


def _parse_entries(listing: bytes) -> tuple[Entry, ...] | None:
    """Return the tests in CTest's JSON, or None if there is no such JSON."""
    # A project's test files may print lines of their own before it.
    text = listing.decode(errors="replace")
    start = re.search(r"(?m)^\{", text)
    if start is None:
        return None
    try:
        document, _ = json.JSONDecoder().raw_decode(text, start.start())
    except ValueError:
        return None
    entries = []
    for test in document.get("tests", ()):
        properties = {item["name"]: item["value"] for item in test.get("properties", ())}
        entries.append(Entry(name=test["name"], command=test["command"][1:], properties=properties))
    return tuple(entries)
