"""Writes into a package's tests what `ctest --build-config` would do when it runs them."""

import os
from collections.abc import Callable

from ci_lib.errors import StageFailed
from ci_lib.testing.ctest_listing import Entry, Manifest

# A generator of several configurations gives a test this command for any configuration that it does not know.
_NOT_AVAILABLE = ("NOT_AVAILABLE",)


def for_configuration(manifest: Manifest, config: str | None, is_file: Callable[[str], bool], owner: str) -> Manifest:
    """Return tests that need no option to run in that configuration. `is_file` takes the session's paths."""
    for entry in manifest.entries:
        if entry.command == _NOT_AVAILABLE:
            raise StageFailed(
                f"{owner}: the test {entry.name} has no command for the configuration '{config or ''}'",
                hint="Set the package's key 'config' to the configuration that was built, such as Release.",
            )
    if config is None:
        return manifest
    entries = tuple(
        _configured(entry, manifest.working_directory(entry), config, is_file) for entry in manifest.entries
    )
    return manifest.model_copy(update={"entries": entries})


def _configured(entry: Entry, working_directory: str, config: str, is_file: Callable[[str], bool]) -> Entry:
    program, *arguments = entry.command
    # `add_test(name program)` does not say in which configuration's folder the program lies.
    path = os.path.join(working_directory, program)
    configured_path = os.path.join(os.path.dirname(path), config, os.path.basename(path))
    if not is_file(path) and is_file(configured_path):
        program = configured_path

    own_variables = entry.properties.get("ENVIRONMENT")
    variables = [f"CMAKE_CONFIG_TYPE={config}", *(own_variables if isinstance(own_variables, list) else [])]
    properties = entry.properties | {"ENVIRONMENT": variables}
    return Entry(name=entry.name, command=(program, *arguments), properties=properties)
