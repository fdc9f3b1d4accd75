"""Finds the commands, the variables and the paths in the text of a script.

This runs nothing. It is no parser of bash: what it cannot tell from a command counts as one, which at worst makes a
key cover more than it must.
"""

import os
import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""
      (?P<comment>     (?<!\S) \# .* )
    | (?P<redirection> [0-9&]? (?: <<< | <<-? | >> | [<>]&? ) (?!\() )
    | (?P<word>        (?: \$\(\( [^()\n]* \)\) | '[^'\n]*' | "[^"\n]*" | \\. | [^\s;&|()<>`] )+ )
    | (?P<separator>   [\n;&|()`] )
    """,
    re.VERBOSE,
)
_SUBSTITUTION = re.compile(r"\$\((?!\()|`")
WORD = re.compile(r"[\w.+/-]+")
_REFERENCE = re.compile(r"\$\{?#?([A-Za-z_]\w*)")
# These are the ways of make, printenv, awk, Perl, CMake and Python.
_OTHER_REFERENCE = re.compile(
    r"""
      \$\( ([A-Z_][A-Z0-9_]*) \)
    | (?: \bprintenv\ | (?: ENVIRON\[ | ENV\{ | environ\[ | environ\.get\( | getenv\( ) \\?["']? ) ([A-Z_][A-Z0-9_]*) \b
    """,
    re.VERBOSE,
)
# In a here document, a line such as "#define X" is no comment.
_COMMENT_LINE = re.compile(r"^[ \t]*#[ \t#].*", re.MULTILINE)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
# An assignment that is indented or follows a condition may not happen.
_SURE_ASSIGNMENTS = re.compile(r"(?:^|; *|\blocal )(?:export |readonly )?(?:[A-Za-z_]\w*=[^\s;]* *)+", re.MULTILINE)
# An assignment such as CC=${CC:-gcc} is none of these, since it reads the variable first.
_OWN_VARIABLE = re.compile(r"(?<![^\s;])([A-Za-z_]\w*)=(?!\S{0,200}\$\{?\1\b)")
_LOOP_VARIABLE = re.compile(r"\b(?:for|read(?: -\w+)*) ([A-Za-z_]\w*)")
_ASSIGNED_PATH = re.compile(r"""\b([A-Za-z_]\w*)=["']?(?:\$\{\w+:?-)?(/[\w.+/-]+)""")
_ASSIGNED_SEARCH_PATH = re.compile(r"""\bPATH=(\S[^\s;&|]*)""")
_OPTION_OR_NUMBER = re.compile(r"[-0-9]")

# After one of these words comes a command.
_PREFIXES = frozenset(
    {"!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done"}
    | {"command", "env", "exec", "nice", "nohup", "sudo", "time", "timeout", "xargs"}
)
_SHELLS = frozenset({"sh", "bash", "source", "."})


def without_comment_lines(text: str) -> str:
    return _COMMENT_LINE.sub("", text)


def words_in(text: str) -> set[str]:
    """Return the words and the paths in a text, and the last part of each path."""
    words = set()
    for word in WORD.findall(text):
        # In ${CC:-gcc}, the hyphen is no part of the default.
        words.add(word.lstrip("-"))
        words.add(os.path.basename(word))
        # In $ROOT/bin, the first part is a variable.
        words.add(re.split(r"\W", word, maxsplit=1)[0])
    return words - {""}


def commands_in(script: str) -> Iterator[str]:
    """Yield each word of a shell script that stands where a command does. For `bash x.sh` that is `x.sh`."""
    expects_command = True
    follows_redirection = False
    for token in _TOKEN.finditer(script.replace("\\\n", " ")):
        if token["separator"]:
            expects_command = True
        elif token["word"]:
            yield from _commands_in_quotes(token["word"])
            word = token["word"].strip("\"'")
            if expects_command and not follows_redirection and not _comes_before_command(word):
                yield word
                expects_command = False
        follows_redirection = token["redirection"] is not None


def _commands_in_quotes(word: str) -> Iterator[str]:
    _before, *substitutions = _SUBSTITUTION.split(word)
    for substitution in substitutions:
        yield from commands_in(substitution.partition(")")[0].rstrip('"'))


def _comes_before_command(word: str) -> bool:
    if not word or word in _PREFIXES or word in _SHELLS:
        return True
    return bool(_ASSIGNMENT.match(word) or _OPTION_OR_NUMBER.match(word))


def inherited_variables(text: str) -> set[str]:
    """Return the variables that a script may expand before it has set them."""
    assignments = list(_LOOP_VARIABLE.finditer(text))
    for statement in _SURE_ASSIGNMENTS.finditer(text):
        assignments += _OWN_VARIABLE.finditer(text, statement.start(), statement.end())
    first_assignments: dict[str, int] = {}
    for assignment in sorted(assignments, key=lambda match: match.start()):
        first_assignments.setdefault(assignment[1], assignment.start())
    variables = {of_make or of_other for of_make, of_other in _OTHER_REFERENCE.findall(text)}
    for reference in _REFERENCE.finditer(text):
        if reference.start() < first_assignments.get(reference[1], len(text)):
            variables.add(reference[1])
    return variables


def assigned_paths(text: str) -> dict[str, str]:
    """Return the absolute path that a script gives each variable, as in KIT=/opt/kit."""
    return dict(_ASSIGNED_PATH.findall(text))


def added_search_folders(text: str) -> set[str]:
    """Return the folders that a script puts on PATH, as they are written."""
    values = [re.sub("[\"']", "", value) for value in _ASSIGNED_SEARCH_PATH.findall(text)]
    folders = {folder for value in values for folder in value.split(":")}
    return folders - {"$PATH", "${PATH}", ""}
