"""Picks from the text of a source or a script the words that look like paths."""

import re
from collections.abc import Iterator

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
# Comments and the preprocessor's own lines are matched only so that the quotes in them start no string.
_TOKEN = re.compile(
    rf"""
      //[^\n]* | /\*(?s:.*?)(?:\*/|\Z) | '\\?"'
    | \#[ \t]*(?:include|error|warning|pragma|line|if|elif)[^\n]*
    | "(?<=R")(?P<delimiter>\w*)\((?s:.*?)(?:\)(?P=delimiter)"|\Z)
    | {_STRING}(?:\s*{_STRING})*
    """,
    re.VERBOSE,
)
_BETWEEN_STRINGS = re.compile(r'(?<!\\)"\s*"')
# GoogleTest itself calls execv, and only to start the same program again.
_STARTS_PROCESS = re.compile(r"(?:system|popen|execlp?|execvp|posix_spawnp?) *\((?!\))")
_INCLUDE = re.compile(r"""(?:\#[ \t]*include|\.include|\.incbin)[ \t]*\\?["<]([^">\\\n]+)""")
# Projects have headers of these names too, but include them by a longer path.
_STANDARD_HEADERS = {"assert.h", "errno.h", "float.h", "limits.h", "math.h", "memory.h", "string.h", "time.h"}
_SYSTEM_PATH = re.compile(r"/(?:dev|etc|opt|proc|sys|tmp|usr|var)(?:/|$)")
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+\(?([\w., \t]+)")
_CMAKE_INCLUDE = re.compile(r"(?im)^[ \t]*include[ \t]*\(\s*([\w-]+)[\s)]")
# A word may hold the placeholders of printf, and those of most other languages.
_WORD = re.compile(r"[\w.+@%{}$*/-]+")
_LONGEST_PATH = 4096


def paths_in_strings(source: str) -> Iterator[str]:
    """Yield the paths that a C-family program may use when it runs."""
    for text in _strings_in(source):
        if len(text) <= _LONGEST_PATH and _looks_like_path(text):
            yield text
        # It may be a kernel's source. In any other longer text, a path is most likely part of a message.
        yield from included_paths(text)
    yield from filter(_looks_like_path, words_of_commands(source))


def words_of_commands(source: str) -> list[str]:
    """Return the words in the strings of a C-family source, if it starts other programs."""
    if not _STARTS_PROCESS.search(source):
        return []
    return [word for text in _strings_in(source) for word in _WORD.findall(text)]


def _strings_in(source: str) -> Iterator[str]:
    for token in _TOKEN.finditer(source):
        if token[0].startswith('"'):
            yield _BETWEEN_STRINGS.sub("", token[0])[1:-1]


def included_paths(source: str) -> list[str]:
    """Return what a source includes, under any condition."""
    return [path for path in _INCLUDE.findall(source) if path not in _STANDARD_HEADERS]


def paths_in_script(script: str) -> Iterator[str]:
    """Yield the paths in a script or a list of files, and those of the modules that Python or CMake would load."""
    yield from filter(_looks_like_path, _WORD.findall(script))
    for package, imported in _IMPORT.findall(script):
        for module in re.findall(r"\w+", f"{package} {imported}"):
            yield f"{module}.py"
            yield f"{module}/"
    for module in _CMAKE_INCLUDE.findall(script):
        yield f"{module}.cmake"


def _looks_like_path(text: str) -> bool:
    return ("." in text or "/" in text) and not _SYSTEM_PATH.match(text)
