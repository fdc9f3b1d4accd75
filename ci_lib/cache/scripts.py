"""What a stage's scripts and tests name: the commands that they run and the variables that they read."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_lib.cache import shell_text
from ci_lib.cache.git_questions import GitQuestions, git_questions_in
from ci_lib.cache.shell_text import WORD
from ci_lib.cache.sources import Sources
from ci_lib.cache.suites import suite_commands, suite_files
from ci_lib.config.steps import script_of
from ci_lib.config.tests import Suite
from ci_lib.plan.model import Job
from ci_lib.system import files

SHELL_SUFFIXES = (".sh", ".bash")
_MAKEFILE_SUFFIXES = (".mk", "Makefile", "makefile")
SCRIPT_SUFFIXES = (*SHELL_SUFFIXES, *_MAKEFILE_SUFFIXES, ".py", ".pl", ".cmake")
_SHELL_SHEBANG = re.compile(r"#!.*\b(?:ba|da)?sh\b")
_CMAKE_LISTS = "CMakeLists.txt"
# Such a path starts at the root, in the home folder or with a variable.
_OUTSIDE_PATH = re.compile(r"""(?<![\w.+/}-])(?:\$\{?\w+\}?"?|~)?/[\w.+/-]+""")
_CMAKE_ENVIRONMENT_REFERENCE = re.compile(r"\bENV\{(\w+)\}")
# Each of these tools reads its files without being given their names.
_FILES_OF_BUILD_TOOLS = {"make": ("GNUmakefile", "makefile", "Makefile"), "cmake": (_CMAKE_LISTS,)}
_WORKING_FOLDER = re.compile(r"""(?:\bcd|\bpushd|\s-[CS]) +["']?(\w[\w.+/-]*)""")
_MOST_WORKING_FOLDERS = 20
_LARGEST_SCRIPT_BYTES = 256 * 1024
_MOST_FOLLOWED_SCRIPTS = 200

# No result depends on the release of one of these. A stage that runs nothing else has no toolchain.
PLAIN_COMMANDS = frozenset(
    {":", "[", "[[", "break", "cd", "continue", "echo", "exit", "export", "false", "for", "local", "printf", "pwd"}
    | {"read", "return", "set", "shift", "test", "true", "umask", "unset", "wait"}
    | {"basename", "cat", "chmod", "cp", "cut", "date", "dd", "dirname", "head", "install", "ln", "ls", "mkdir"}
    | {"mktemp", "mv", "readlink", "realpath", "rm", "rmdir", "seq", "sleep", "sort", "stat", "tail", "tee", "touch"}
    | {"md5sum", "sha1sum", "sha256sum", "tr", "truncate", "uniq", "wc", "yes"}
    | {"awk", "cmp", "diff", "git", "grep", "gzip", "sed", "tar"}
    # These only describe the machine. The GPU model is a part of its own.
    | {"nproc", "nvidia-smi", "rocminfo", "rocm-smi", "amd-smi"}
)


@dataclass(frozen=True)
class ScriptNames:
    """The names in some scripts."""

    # The programs and builtins that they run, as they are written.
    commands: frozenset[str]
    # The words of their command lines. A launcher such as mpirun, `bash -c` or make may run any of them.
    arguments: frozenset[str]
    # The variables that they expand, but do not set.
    variables: frozenset[str]
    # Every word and path, and so each variable's name too, however it is read.
    words: frozenset[str]
    # The scripts of the checkout that the steps lead to.
    script_paths: frozenset[str]
    # The scripts of the machine that they name, such as a toolchain file, as they are written.
    outside_scripts: frozenset[str]
    # The absolute paths that they give variables, and the folders that they add to PATH.
    assigned_paths: Mapping[str, str]
    search_folders: frozenset[str]
    git_questions: GitQuestions
    has_suites: bool

    @property
    def uses_toolchain(self) -> bool:
        """Whether they run anything that may differ from one machine to the next."""
        return self.has_suites or not self.commands <= PLAIN_COMMANDS

    def may_run(self, pattern: str) -> bool:
        """Return whether the file name of a program that they may run matches the regular expression."""
        names = map(os.path.basename, self.commands | self.arguments)
        return self.uses_toolchain and any(re.fullmatch(pattern, name) for name in names)


def read_stage_scripts(job: Job, sources: Sources) -> ScriptNames:
    """Return what `read_steps` does, together with the names in the stage's suites and in their files."""
    suites = job.stage.tests.values()
    test_files = suite_files(suites, job.root, sources.names) if suites else []
    test_scripts = {}
    for name in test_files:
        sources.deadline.check()
        if script := _read_script(sources.root, name):
            test_scripts[name] = script
    return _names_in(job, sources.root, list(suites), test_scripts)


def read_steps(job: Job, root: Path) -> ScriptNames:
    """Return the names in the stage's steps and `env`, and in the scripts of the checkout that those name in turn."""
    return _names_in(job, root, suites=[], test_scripts={})


def step_texts(job: Job) -> list[str]:
    """Return the stage's steps and the values of its variables."""
    steps = [shell_text.without_comment_lines(script_of(step, job.root)) for step in job.stage.run]
    return [*steps, *job.variables.values()]


def leads_to_word(text: str, word: str, root: Path, working_folder: str) -> bool:
    """Return whether a word is in one of `step_texts`, or in a script of the checkout that this names in turn."""
    texts = [text, *_named_scripts([(working_folder, text)], root, working_folder).values()]
    return any(word in each and word in shell_text.words_in(each) for each in texts)


def _names_in(job: Job, root: Path, suites: Sequence[Suite], test_scripts: Mapping[str, str]) -> ScriptNames:
    shell_texts = [shell_text.without_comment_lines(script_of(step, job.root)) for step in job.stage.run]
    command_lines = [argument for suite in suites for argument in suite.args]
    other_texts = [*job.variables.values(), *command_lines]
    commands = suite_commands(suites)

    starts = [(job.root, text) for text in (*shell_texts, *other_texts)]
    for name, text in test_scripts.items():
        # There may be thousands of modules, which import what they need by other names than those of files.
        if not name.endswith(".py"):
            starts.append((os.path.dirname(name), text))
    named_scripts = _named_scripts(starts, root, job.root)

    shell_scripts = set()
    for name, text in {**named_scripts, **test_scripts}.items():
        if name.endswith(SHELL_SUFFIXES) or _SHELL_SHEBANG.match(text):
            shell_scripts.add(name)
            shell_texts.append(text)
        else:
            other_texts.append(text)
            commands.update(_interpreter_of(text))
        if name.endswith(_MAKEFILE_SUFFIXES):
            command_lines.append(text)

    commands.update(command for text in shell_texts for command in shell_text.commands_in(text))
    all_text = "\n".join([*shell_texts, *other_texts])
    outside_paths = [path.replace('"', "") for path in _OUTSIDE_PATH.findall(all_text)]
    return ScriptNames(
        # A script whose own commands have been read is no program to be known by itself.
        commands=frozenset(command for command in commands if _name_of(command, job) not in shell_scripts),
        arguments=frozenset(shell_text.words_in("\n".join([*shell_texts, *command_lines]))),
        variables=frozenset(shell_text.inherited_variables(all_text)),
        words=frozenset(shell_text.words_in(all_text)),
        script_paths=frozenset(named_scripts),
        outside_scripts=frozenset(path for path in outside_paths if path.endswith(SCRIPT_SUFFIXES)),
        assigned_paths=shell_text.assigned_paths(all_text),
        search_folders=frozenset(shell_text.added_search_folders(all_text)),
        git_questions=git_questions_in(all_text),
        has_suites=bool(suites),
    )


def _name_of(path: str, job: Job) -> str:
    """Return the name in the checkout of a path in one of the job's steps."""
    return os.path.normpath(os.path.join(job.root, path))


def _interpreter_of(script: str) -> Iterable[str]:
    """Return the program on a script's `#!` line, if it has one."""
    if not script.startswith("#!"):
        return ()
    first_line = script.partition("\n")[0]
    return shell_text.commands_in(first_line.removeprefix("#!").replace("/usr/bin/env", "env"))


def _named_scripts(starts: Iterable[tuple[str, str]], root: Path, working_folder: str) -> dict[str, str]:
    """Return the text of each script under `root` that some texts name, or that such a script names, by its path.

    Each of `starts` is a text's own folder, and the text. The steps start in `working_folder`.
    """
    scripts: dict[str, str] = {}
    tried_names: set[str] = set()
    pending = list(starts)
    while pending and len(scripts) < _MOST_FOLLOWED_SCRIPTS:
        folder, text = pending.pop()
        for name in sorted(_possible_paths(text, folder, working_folder) - tried_names):
            tried_names.add(name)
            script = _read_script(root, name)
            if script is not None:
                scripts[name] = script
                pending.append((os.path.dirname(name), script))
    return scripts


def _possible_paths(text: str, own_folder: str, working_folder: str) -> set[str]:
    """Return what each word of a script would name, from each folder that it may work in."""
    words = set(WORD.findall(text))
    for tool, file_names in _FILES_OF_BUILD_TOOLS.items():
        if tool in words:
            words.update(file_names)
    # What comes before the first slash may be a variable, as in $PWD/build.sh.
    words.update([word.partition("/")[2] for word in words])
    entered_folders = _WORKING_FOLDER.findall(text)[:_MOST_WORKING_FOLDERS]
    folders = {working_folder, own_folder, *(os.path.join(working_folder, folder) for folder in entered_folders)}
    if "CI_CHECKOUT" in text:
        folders.add("")
    return {os.path.normpath(os.path.join(folder, word.lstrip("/"))) for folder in folders for word in words}


def _read_script(root: Path, name: str) -> str | None:
    path = root / name
    if not os.path.isfile(path) or not files.is_inside(path, root):
        return None
    with path.open("rb") as file:
        text = shell_text.without_comment_lines(os.fsdecode(file.read(_LARGEST_SCRIPT_BYTES)))
    if path.name == _CMAKE_LISTS:
        # Its other variables are CMake's own.
        return " ".join(f"${variable}" for variable in _CMAKE_ENVIRONMENT_REFERENCE.findall(text))
    if text.startswith("#!") or name.endswith(SCRIPT_SUFFIXES):
        return text
    return None
