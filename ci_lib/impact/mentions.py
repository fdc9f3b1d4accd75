"""Finds the files of the workspace that a command or a script names."""

import os
import re
from collections.abc import Iterable, Iterator

from ci_lib.ninja.paths import LinkResolver, Names, is_outside

# These characters end a path within an argument, a variable's value, a list of folders or a shell's command line.
_SEPARATORS = re.compile(r"""[\s:;,="'\\()<>|&]+""")
_WORD = re.compile(r"[\w.+-]+")
_DEFINITION = re.compile(r'-D\w+=(?:\\.|[^ \\"]|"(?:\\.|[^"\\])*")*')
_LARGEST_SCRIPT_BYTES = 1 << 20
_LARGEST_SOURCE_BYTES = 16 << 20


def named_paths(texts: Iterable[str], names: Names, start: str) -> set[str]:
    """Return the names that the texts may stand for in the workspace. A relative path counts from `start`."""
    found_names = set()
    for text in texts:
        for path in _possible_paths(text, names):
            found_names.add(names.of(path, start))
    return {name for name in found_names if not is_outside(name)}


def absolute_paths(text: str, names: Names) -> set[str]:
    """Return the names of the paths in the workspace that a text spells from the root."""
    found_names = set()
    for workspace in names.workspace_paths:
        for rest in text.split(f"{workspace}/")[1:]:
            found_names.add(names.of(_SEPARATORS.split(rest, maxsplit=1)[0]))
            found_names.add(names.of(re.split(r"""[\\"':;,]""", rest, maxsplit=1)[0].rstrip()))
    return found_names


def _possible_paths(text: str, names: Names) -> Iterator[str]:
    yield text
    yield from filter(None, _SEPARATORS.split(text))
    yield from map(names.in_session, absolute_paths(text, names))


def definitions_in(command: str) -> str:
    """Return the options of a compile command that give a macro a value."""
    return " ".join(_DEFINITION.findall(command))


def words_in(text: str) -> set[str]:
    """Return the words of a text, which include the last part of each path."""
    return set(_WORD.findall(text))


def read_script(names: Names, name: str) -> str:
    """Return the text of a file in the workspace, or nothing if it is no text that could be a script."""
    return _read_text(LinkResolver(names.workspace), name, _LARGEST_SCRIPT_BYTES)


def read_source(links: LinkResolver, name: str) -> str:
    """Return the text of a file in the workspace that is known to be code, and so may be larger."""
    return _read_text(links, name, _LARGEST_SOURCE_BYTES)


def _read_text(links: LinkResolver, name: str, most_bytes: int) -> str:
    path = os.path.join(links.workspace, name)
    if is_outside(name) or "\0" in name or not os.path.isfile(path) or is_outside(links.real_name(name)):
        return ""
    with open(path, "rb") as file:
        content = file.read(most_bytes)
    return "" if b"\0" in content else os.fsdecode(content)
