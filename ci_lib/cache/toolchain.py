"""The programs that a stage on the host gets from its machine.

A program is known by its content, and not by its place or its time, so equal machines share their entries. A wrapper
such as hipcc stays the same when the compiler behind it changes. So a compiler is also asked for its version, and
the programs that a script runs count with it.
"""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ci_lib.cache.python_packages import LIST_SEARCH_PATH, installed_packages
from ci_lib.cache.scripts import PLAIN_COMMANDS, SCRIPT_SUFFIXES, SHELL_SUFFIXES, ScriptNames
from ci_lib.cache.shell_text import added_search_folders, assigned_paths, commands_in, words_in
from ci_lib.cache.variables import counting_variables
from ci_lib.errors import SetupFault
from ci_lib.system import files
from ci_lib.system.background import call_in_background
from ci_lib.system.cancellation import Deadline

# A build system finds these by itself, so they count even if no script names them.
COMPILERS = (
    *("cc", "c++", "gcc", "g++", "clang", "clang++", "gfortran", "rustc", "as", "ld"),
    *("nvcc", "nvc++", "hipcc", "amdclang", "amdclang++", "icx", "icpx", "mpicc", "mpicxx"),
)
_BUILD_TOOLS = ("cmake", "ninja", "make", "meson", "python", "python3")
_COMPILER_NAME = re.compile(r"[\w.-]*?(?:cc|cxx|c\+\+|g\+\+|clang|clang\+\+|fortran|icx|icpx|rustc)(?:-[0-9.]+)?")
_PYTHON_NAME = re.compile(r"python[0-9.]*")
_ELF_MAGIC = b"\x7fELF"
# A GPU compiler is often not on PATH. Each of these is a variable that names its kit, and the kit's usual place.
_GPU_KITS = (
    ("ROCM_PATH", "/opt/rocm"),
    ("HIP_PATH", "/opt/rocm"),
    ("CUDA_HOME", "/usr/local/cuda"),
    ("CUDA_PATH", "/usr/local/cuda"),
    ("CUDAToolkit_ROOT", "/usr/local/cuda"),
)

_ANSWER_SECONDS = 60
_LARGEST_WRAPPER_BYTES = 256 * 1024
_MOST_PROGRAMS_BEHIND = 50

# A compiler can be large, and the cells of a matrix all ask about it. The key says which file it was, and when.
_content_hashes: dict[tuple[int, ...], str] = {}


def operating_system() -> list[str]:
    """Return what stands for the system's headers and libraries."""
    release: Mapping[str, str] = {}
    with suppress(OSError):
        release = platform.freedesktop_os_release()
    return [release.get("ID", ""), release.get("VERSION_ID", ""), platform.machine(), *platform.libc_ver()]


class Toolchain:
    """The programs that scripts would find in an environment. Nothing of the checkout is ever run."""

    def __init__(
        self,
        names: ScriptNames,
        environment: Mapping[str, str],
        deadline: Deadline,
        more_programs: Collection[str] = (),
    ) -> None:
        self._names = names
        self._more_programs = more_programs
        # A stage starts in its workspace, and not in the folder that ci-lib was started in.
        self._environment = {name: value for name, value in environment.items() if name not in ("PWD", "OLDPWD")}
        self._deadline = deadline
        # A relative folder lies in the workspace, whose files count as sources.
        folders = environment.get("PATH", os.defpath).split(os.pathsep)
        self._search_path = os.pathsep.join(filter(os.path.isabs, folders))

    def programs(self) -> dict[str, list[str]]:
        """Return what each program that the scripts may run is known by, under its name."""
        paths = self._find_all([*COMPILERS, *_BUILD_TOOLS, *self._named_programs()]) | self._outside_scripts
        return {name: self._identify(path) for name, path in paths.items()}

    def programs_after_stage(self, before: Mapping[str, list[str]]) -> dict[str, list[str]]:
        """Return `before` with the programs that the stage may have installed, as the next run will find them.

        Those are the new ones, and the paths that it names but does not run. Any other that has changed meanwhile, such
        as a compiler, is not what the stage had.
        """
        identities = dict(before)
        for name, path in (self._find_all(self._named_programs()) | self._outside_scripts).items():
            is_destination = name in self._names.arguments and os.path.isabs(name) and name not in self._names.commands
            if not _is_compiler(name) and (name not in before or is_destination):
                identities[name] = self._identify(path)
        return identities

    def python_packages(self) -> list[list[str]]:
        """Return the packages that are installed for each Python that the scripts may run."""
        interpreters: set[str] = set()
        for path in self._find_all(self._named_programs()).values():
            # A program such as pytest names its own interpreter.
            candidates = [path, *_text_of(path).partition("\n")[0].removeprefix("#!").split()[:2]]
            interpreters.update(name for name in candidates if _PYTHON_NAME.fullmatch(os.path.basename(name)))
        paths = set(self._find_all(interpreters).values())
        search_paths = {self._answer_of(path, "-c", LIST_SEARCH_PATH) for path in paths}
        return sorted(installed_packages(search_path, self._deadline) for search_path in search_paths)

    def compilers(self) -> dict[str, list[str]]:
        """Return what `programs` does, for the compilers alone."""
        paths = self._find_all([*COMPILERS, *filter(_is_compiler, self._named_programs())])
        return {name: self._identify(path) for name, path in paths.items()}

    def _named_programs(self) -> set[str]:
        programs = _programs_among(
            {*self._names.commands, *self._names.arguments, *self._more_programs}, self._names.words
        )
        for variable, usual_place in _GPU_KITS:
            kit = self._environment.get(variable) or usual_place
            programs.update([f"{kit}/bin/hipcc", f"{kit}/bin/nvcc", f"{kit}/llvm/bin/clang++"])
        for variable in counting_variables(self._names, self._environment):
            # A value may be a whole command, as in CC="ccache gcc".
            value = self._environment.get(variable, "")
            programs.update(value.split()[:1])
            programs.update(filter(_is_compiler, words_in(value)))
        plain_names = [name for name in (*COMPILERS, *_BUILD_TOOLS, *programs) if "/" not in name]
        programs.update(f"{folder}/{name}" for folder in self._added_folders for name in plain_names)
        return programs

    @cached_property
    def _outside_scripts(self) -> dict[str, str]:
        """The path of each file of the machine that is sourced or handed to an interpreter, by its name."""
        values = [self._environment.get(name, "") for name in counting_variables(self._names, self._environment)]
        names = {*self._names.outside_scripts, *(value for value in values if value.endswith(SCRIPT_SUFFIXES))}
        names.update(command.replace('"', "") for command in self._names.commands)
        paths = {name: self._expand(name) for name in sorted(names)}
        return {name: path for name, path in paths.items() if os.path.isabs(path) and os.path.isfile(path)}

    @cached_property
    def _added_folders(self) -> set[str]:
        """The folders that the scripts put on PATH, themselves or by sourcing a script of the machine."""
        folders = set(self._names.search_folders)
        for path in self._outside_scripts.values():
            text = _text_of(path)
            variables = {**self._environment, **assigned_paths(text)}
            folders.update(_expand(folder, variables) for folder in added_search_folders(text))
        return {folder for folder in folders if os.path.isabs(self._expand(folder))}

    def _expand(self, path: str) -> str:
        inherited = {name: self._environment[name] for name in self._names.variables & self._environment.keys()}
        return _expand(path, {**self._environment, **self._names.assigned_paths, **inherited})

    def _find_all(self, programs: Iterable[str]) -> dict[str, str]:
        return {program: path for program in sorted(set(programs)) if (path := self._find(program))}

    def _find(self, program: str) -> str | None:
        program = self._expand(program)
        is_in_workspace = "/" in program and not os.path.isabs(program)
        if is_in_workspace or "\0" in program:
            return None
        return shutil.which(program, path=self._search_path)

    def _identify(self, path: str) -> list[str]:
        identity = [self._answer_of(path, "--version")] if _is_compiler(path) else []
        # The list grows while it is read: each script adds the programs that it runs.
        paths = [os.path.realpath(path)]
        for file in paths:
            identity.append(_content_hash(file, self._deadline))
            if len(paths) < _MOST_PROGRAMS_BEHIND:
                paths += [behind for behind in self._programs_behind(file) if behind not in paths]
        return identity

    def _programs_behind(self, path: str) -> list[str]:
        """Return the real paths of the programs that a script runs. For any other file there are none."""
        text = _text_of(path)
        if not text.startswith("#!") and not path.endswith(SHELL_SUFFIXES):
            return []
        words = words_in(text)
        programs = _programs_among(set(commands_in(text)), words)
        # A script finds its neighbours by a path that it computes.
        programs.update(os.path.join(os.path.dirname(path), word) for word in words if word not in PLAIN_COMMANDS)
        found_paths = filter(None, map(self._find, sorted(programs)))
        return list(dict.fromkeys(map(os.path.realpath, found_paths)))

    def _answer_of(self, path: str, *arguments: str) -> str:
        with tempfile.TemporaryDirectory(prefix="ci-lib-") as empty_folder:

            def ask() -> bytes:
                return subprocess.run(
                    [path, *arguments],
                    cwd=empty_folder,
                    env={**self._environment, "PATH": self._search_path, "LC_ALL": "C"},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=_ANSWER_SECONDS,
                    check=False,
                ).stdout

            try:
                return os.fsdecode(call_in_background(ask, self._deadline.check))
            except subprocess.TimeoutExpired:
                raise SetupFault(f"{path} {arguments[0]} gave no answer within {_ANSWER_SECONDS} seconds") from None
            except OSError:
                # A file that only a shell can start is known by its content alone.
                return ""


def _expand(path: str, variables: Mapping[str, str]) -> str:
    """Return the path with the variables' values. One that is not known stays as it is, and so leads to no file."""
    path = re.sub(r"\$\{?(\w+)\}?", lambda match: variables.get(match[1], match[0]), path)
    return os.path.expanduser(path) if path.startswith("~/") else path


def _text_of(path: str) -> str:
    """Return the start of a script. A binary file, or one that may only be run, has no text."""
    try:
        with open(path, "rb") as file:
            content = file.read(_LARGEST_WRAPPER_BYTES)
    except PermissionError:
        return ""
    return "" if content.startswith(_ELF_MAGIC) else os.fsdecode(content)


def _is_compiler(program: str) -> bool:
    return _COMPILER_NAME.fullmatch(os.path.basename(program)) is not None


def _programs_among(commands: Iterable[str], words: Iterable[str]) -> set[str]:
    """Return the commands, and the words that may name a program that is handed to another, as in -DCC=gcc-13."""
    programs = {command.replace('"', "") for command in commands}
    programs.update(word for word in words if os.path.isabs(word) or _is_compiler(word))
    return programs - PLAIN_COMMANDS


def _content_hash(path: str, deadline: Deadline) -> str:
    status = os.stat(path)
    if not os.access(path, os.R_OK):
        return f"{status.st_size} {status.st_mtime_ns}"
    version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if version not in _content_hashes:
        _content_hashes[version] = files.sha256_of(Path(path), deadline.check)
    return _content_hashes[version]
