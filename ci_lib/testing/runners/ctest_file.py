"""Writes the CTest file from which one shard's tests are run.

Each test keeps its command and its properties, so CTest judges it as it would in the build folder. It gets a number
for a name, so that no name can confuse CTest's output.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from ci_lib.testing.ctest_listing import Entry, cmake_string
from ci_lib.testing.workers import Workers

# These decide neither how a test runs nor how it is judged, or are replaced with our own.
_LEFT_OUT_PROPERTIES = (
    "ATTACHED_FILES",
    "ATTACHED_FILES_ON_FAIL",
    "GENERATED_RESOURCE_SPEC_FILE",
    "LABELS",
    "MEASUREMENT",
    "RESOURCE_GROUPS",
)
# CTest refuses to start a test whose command is this word.
_NOT_AVAILABLE = "NOT_AVAILABLE"
# The wrapper prints this if a test's program cannot be started, and then kills itself.
CANNOT_START = "ci-lib: cannot start"


@dataclass(frozen=True)
class NumberedEntry:
    """A test as it goes into our file."""

    entry: Entry
    # The name that CTest knows it by.
    name: str
    # The names of the tests in this file that must come before it.
    depends: Sequence[str]
    expected_seconds: float | None


def ctest_file(entries: Sequence[NumberedEntry], workers: Workers, gpu_wrapper: str | None) -> str:
    """Return the text of a CTestTestfile.cmake. With `gpu_wrapper`, each test is started through that script."""
    lines = []
    for numbered in entries:
        command = list(numbered.entry.command)
        properties = {
            name: value for name, value in numbered.entry.properties.items() if name not in _LEFT_OUT_PROPERTIES
        }
        properties["DEPENDS"] = list(numbered.depends)
        if numbered.expected_seconds is not None:
            # CTest starts the tests with the highest cost first.
            properties["COST"] = numbered.expected_seconds
        if gpu_wrapper and command != [_NOT_AVAILABLE]:
            command = [gpu_wrapper, *command]
            properties |= _gpu_properties(numbered.entry, workers)
        lines.append(f"add_test({numbered.name} {' '.join(map(cmake_string, command))})")
        lines.append(f"set_tests_properties({numbered.name} PROPERTIES {_property_arguments(properties)})")
    return "\n".join(lines) + "\n"


def _gpu_properties(entry: Entry, workers: Workers) -> dict[str, JsonValue]:
    own_groups = entry.properties.get("RESOURCE_GROUPS")
    if isinstance(own_groups, list) and len(own_groups) > workers.gpus_per_test:
        # The test asks for more devices than a worker has, so it runs alone and sees them all.
        return {"RUN_SERIAL": True}
    return {"RESOURCE_GROUPS": "workers:1"}


def _property_arguments(properties: Mapping[str, JsonValue]) -> str:
    return " ".join(f"{cmake_string(name)} {cmake_string(_as_cmake(value))}" for name, value in properties.items())


def _as_cmake(value: JsonValue) -> str:
    """Return a value of CTest's JSON as a property spells it."""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, list):
        return ";".join(_as_cmake(item).replace(";", r"\;") for item in value)
    if isinstance(value, dict):
        # Only TIMEOUT_AFTER_MATCH is a mapping. Its patterns are a list inside a list.
        return _as_cmake([value.get("timeout"), _as_cmake(value.get("regex"))])
    return str(value)


def resource_file(workers: Workers) -> str:
    """Return the JSON that lets CTest give each running test a worker of its own."""
    resources = [{"id": str(number), "slots": 1} for number in range(workers.count)]
    return json.dumps({"version": {"major": 1, "minor": 0}, "local": [{"workers": resources}]})


def gpu_wrapper_script(workers: Workers, bash: str) -> str:
    """Return a script that shows a test only its worker's GPUs. It runs after CTest has set the test's variables."""
    branches = [f"id:{number},*)\n{preamble};;" for number, preamble in enumerate(workers.preambles)]
    newline = "\n"
    return f"""#!{bash}
        case ${{CTEST_RESOURCE_GROUP_0_WORKERS-}} in
            {newline.join(branches)}
            *)\n{workers.preamble_for_all_gpus};;
        esac
        unset "${{!CTEST_RESOURCE_GROUP_@}}"
        program=$1
        shift
        # CTest looks in the working directory before it looks on the PATH.
        if [[ $program != */* && -f $program ]]; then program=./$program; fi
        shopt -s execfail
        exec "$program" "$@"
        # An exit status would count as a pass under WILL_FAIL. A signal never does.
        echo "{CANNOT_START} $program"
        kill -KILL $$
    """
