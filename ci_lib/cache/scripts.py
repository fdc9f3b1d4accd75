"""What a stage's scripts name: the commands that they run and the variables that they read.

This reads the text and runs nothing. It is no parser of bash: what it cannot tell from a command counts as one, which
at worst makes a key cover more than it must.
"""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ci_lib.plan.model import Job
from ci_lib.system import files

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
_WORD = re.compile(r"[\w.+/-]+")
_REFERENCE = re.compile(r"\$\{?#?([A-Za-z_]\w*)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
# An assignment such as CC=${CC:-gcc} is none of these, since it reads the variable first.
_OWN_VARIABLE = re.compile(r"\b([A-Za-z_]\w*)=(?!\S{0,200}\$\{?\1\b)|\b(?:for|read(?: -\w+)*) ([A-Za-z_]\w*)")
_OPTION_OR_NUMBER = re.compile(r"[-0-9]")
_GIT_HISTORY = re.compile(
    r"""
    \bgit \b [^\n;&|]{0,200}? \s
    (?: describe | log | rev-list | merge-base | (?: rev-parse | diff | show ) \b [^\n;&|]{0,200} (?: HEAD | origin/ ) )
    """,
    re.VERBOSE,
)

# After one of these words comes a command.
_PREFIXES = frozenset(
    {"!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done"}
    | {"command", "env", "exec", "nice", "nohup", "sudo", "time", "timeout", "xargs"}
)
_SHELLS = frozenset({"sh", "bash", "source", "."})
_SHELL_SUFFIXES = (".sh", ".bash")
_OTHER_SCRIPT_SUFFIXES = (".py", ".pl", ".mk", ".cmake", "Makefile", "makefile")
_SHELL_SHEBANG = re.compile(r"#!.*\b(?:ba|da)?sh\b")
_CMAKE_LISTS = "CMakeLists.txt"
_CMAKE_ENVIRONMENT_REFERENCE = re.compile(r"\bENV\{(\w+)\}")
# Each of these tools reads its files without being given their names.
_FILES_OF_BUILD_TOOLS = {"make": ("GNUmakefile", "makefile", "Makefile"), "cmake": (_CMAKE_LISTS,)}
_WORKING_FOLDER = re.compile(r"""(?:\bcd|\bpushd|\s-[CS]) +["']?(\w[\w.+/-]*)""")
_MOST_WORKING_FOLDERS = 20
_LARGEST_SCRIPT_BYTES = 256 * 1024
_MOST_FOLLOWED_SCRIPTS = 200


@dataclass(frozen=True)
class ScriptNames:
    """The names in some scripts."""

    # The programs and builtins that they run, as they are written.
    commands: frozenset[str]
    # The variables that they expand, but do not set.
    variables: frozenset[str]
    # Every word and path, and so each variable's name too, however it is read.
    words: frozenset[str]
    reads_git_history: bool


def read_stage_scripts(job: Job, root: Path) -> ScriptNames:
    """Return the names in the stage's steps and `env`, and in the scripts of the checkout that those name in turn."""
    shell_texts = list(job.stage.run)
    other_texts = list(job.variables.values())
    shell_scripts = set()
    for name, text in _named_scripts([*shell_texts, *other_texts], root).items():
        if name.endswith(_SHELL_SUFFIXES) or _SHELL_SHEBANG.match(text):
            shell_scripts.add(name)
            shell_texts.append(text)
        else:
            other_texts.append(text)

    # A script whose own commands have been read is no program to be known by itself.
    commands = {command for text in shell_texts for command in commands_in(text)}
    commands = {command for command in commands if os.path.normpath(command) not in shell_scripts}
    all_text = "\n".join([*shell_texts, *other_texts])
    return ScriptNames(
        commands=frozenset(commands),
        variables=frozenset(_inherited_variables(all_text)),
        words=frozenset(words_in(all_text)),
        reads_git_history=_GIT_HISTORY.search(all_text) is not None,
    )


def words_in(text: str) -> set[str]:
    """Return the words and the paths in a text, and the last part of each path."""
    words = set()
    for word in _WORD.findall(text):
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


def _inherited_variables(text: str) -> set[str]:
    own_variables = {assigned or loop_variable for assigned, loop_variable in _OWN_VARIABLE.findall(text)}
    return set(_REFERENCE.findall(text)) - own_variables


def _named_scripts(texts: Iterable[str], root: Path) -> dict[str, str]:
    """Return the text of each script under `root` that the texts name, or that such a script names, by its path."""
    scripts: dict[str, str] = {}
    tried_names: set[str] = set()
    pending = [("", text) for text in texts]
    while pending and len(scripts) < _MOST_FOLLOWED_SCRIPTS:
        folder, text = pending.pop()
        for name in sorted(_possible_paths(text, folder) - tried_names):
            tried_names.add(name)
            script = _read_script(root, name)
            if script is not None:
                scripts[name] = script
                pending.append((os.path.dirname(name), script))
    return scripts


def _possible_paths(text: str, own_folder: str) -> set[str]:
    """Return what each word of a script would name, from the workspace and from each folder that it may work in."""
    words = set(_WORD.findall(text))
    for tool, file_names in _FILES_OF_BUILD_TOOLS.items():
        if tool in words:
            words.update(file_names)
    # What comes before the first slash may be a variable, as in $PWD/build.sh.
    words.update([word.partition("/")[2] for word in words])
    folders = {"", own_folder, *_WORKING_FOLDER.findall(text)[:_MOST_WORKING_FOLDERS]}
    return {os.path.normpath(os.path.join(folder, word.lstrip("/"))) for folder in folders for word in words}


def _read_script(root: Path, name: str) -> str | None:
    path = root / name
    if not os.path.isfile(path) or not files.is_inside(path, root):
        return None
    with path.open("rb") as file:
        text = os.fsdecode(file.read(_LARGEST_SCRIPT_BYTES))
    if path.name == _CMAKE_LISTS:
        # Its other variables are CMake's own.
        return " ".join(f"${variable}" for variable in _CMAKE_ENVIRONMENT_REFERENCE.findall(text))
    if text.startswith("#!") or name.endswith((*_SHELL_SUFFIXES, *_OTHER_SCRIPT_SUFFIXES)):
        return text
    return None
