"""The programs and the variables that a stage on the host gets from its machine.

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
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ci_lib.cache.scripts import ScriptNames, commands_in, words_in
from ci_lib.errors import NodeFault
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
# A GPU compiler is often not on PATH. Each of these is a variable that names its kit, and the kit's usual place.
_GPU_KITS = (
    ("ROCM_PATH", "/opt/rocm"),
    ("HIP_PATH", "/opt/rocm"),
    ("CUDA_HOME", "/usr/local/cuda"),
    ("CUDA_PATH", "/usr/local/cuda"),
    ("CUDAToolkit_ROOT", "/usr/local/cuda"),
)

# No result depends on the release of one of these. A stage that runs nothing else has no toolchain.
_PLAIN_COMMANDS = frozenset(
    {":", "[", "[[", "break", "cd", "continue", "echo", "exit", "export", "false", "for", "local", "printf", "pwd"}
    | {"read", "return", "set", "shift", "test", "true", "umask", "unset", "wait"}
    | {"basename", "cat", "chmod", "cp", "cut", "date", "dd", "dirname", "head", "install", "ln", "ls", "mkdir"}
    | {"mktemp", "mv", "readlink", "realpath", "rm", "rmdir", "seq", "sleep", "sort", "stat", "tail", "tee", "touch"}
    | {"md5sum", "sha1sum", "sha256sum", "tr", "truncate", "uniq", "wc", "yes"}
    | {"awk", "cmp", "diff", "git", "grep", "gzip", "sed", "tar"}
    # These only describe the machine. The GPU model is a part of its own.
    | {"nproc", "nvidia-smi", "rocminfo", "rocm-smi", "amd-smi"}
)

# A wrapper chooses the compiler behind it by these, or adds flags from them.
WRAPPER_VARIABLE = re.compile(
    r"""
      (?: HIPCC | NVCC | CCC ) _\w+
    | HIP_ (?: CLANG_PATH | COMPILER | PATH | PLATFORM | RUNTIME | DEVICE_LIB_PATH )
    | (?: OMPI | MPICH | I_MPI ) _ (?: CC | CXX | FC | \w*FLAGS )
    | ROCM_PATH | CUDA_PATH | CUDA_HOME | HCC_AMDGPU_TARGET
    """,
    re.VERBOSE,
)
# Compilers, linkers, loaders and build systems read these, although no script names them.
_TOOLCHAIN_VARIABLE = re.compile(
    r"""
      CC | CXX | CPP | FC | F77 | F90 | AS | ASM | AR | LD | NM | RANLIB | STRIP | LIBS | LDLIBS
    | CUDACXX | CUDAHOSTCXX | CUDAARCHS | HIPCXX | HIPHOSTCXX | NVCC | HIPCC | RUSTC | RUSTUP_TOOLCHAIN
    | (?! MAKEFLAGS | MFLAGS | NINJAFLAGS ) [A-Z0-9_]*FLAGS
    | CPATH | \w+_INCLUDE_PATH | LIBRARY_PATH | COMPILER_PATH | GCC_EXEC_PREFIX | PKG_CONFIG\w*
    | LD_LIBRARY_PATH | LD_PRELOAD | LD_RUN_PATH | SOURCE_DATE_EPOCH | [A-Z]+SAN_OPTIONS | GTEST_FILTER
    | CMAKE_ (?! \w+_LAUNCHER | BUILD_PARALLEL_LEVEL | COLOR_DIAGNOSTICS ) \w+
    | CUDAToolkit_ROOT | ONEAPI_ROOT | MKLROOT | ONEAPI_DEVICE_SELECTOR | HSA_OVERRIDE_GFX_VERSION | HSA_XNACK
    | (?: AMDGPU | GPU ) _TARGETS | GPU_ARCHS | PYTORCH_ROCM_ARCH | TORCH_CUDA_ARCH_LIST
    | PYTHONPATH | PYTHONHOME | PYTHONOPTIMIZE | VIRTUAL_ENV | CONDA_PREFIX | LOADEDMODULES
    """,
    re.VERBOSE,
)
# bash and ci-lib set these anew, or they only say where things are. PATH counts by the programs that it leads to.
_IGNORED_VARIABLE = re.compile(
    r"""
      _ | PWD | OLDPWD | SHLVL | PATH | TMPDIR | TERM | IFS | RANDOM | SECONDS | LINENO | PPID | PIPESTATUS | BASH\w*
    | CI_ (?: STAGE | BRANCH | COMMIT | BASE | NODE | PACKAGES | PREFIX ) | CMAKE_\w+_LAUNCHER
    | (?: CUDA | HIP | ROCR ) _VISIBLE_DEVICES
    """,
    re.VERBOSE,
)

_VERSION_SECONDS = 60
_LARGEST_WRAPPER_BYTES = 256 * 1024
_MOST_PROGRAMS_BEHIND = 50

# A compiler can be large, and the cells of a matrix all ask about it. The key says which file it was, and when.
_content_hashes: dict[tuple[int, ...], str] = {}


def uses_toolchain(names: ScriptNames) -> bool:
    """Return whether the scripts run anything that may differ from one machine to the next."""
    return not names.commands <= _PLAIN_COMMANDS


def named_variables(names: ScriptNames) -> set[str]:
    """Return the variables that count because the scripts name them, whether this machine sets them or not."""
    toolchain_variables = set(filter(_is_toolchain_variable, names.words))
    return {name for name in names.variables | toolchain_variables if not _IGNORED_VARIABLE.fullmatch(name)}


def counting_variables(names: ScriptNames, environment: Mapping[str, str]) -> set[str]:
    """Return every variable that counts for these scripts in this environment."""
    variables = named_variables(names)
    if uses_toolchain(names):
        variables.update(filter(_is_toolchain_variable, environment))
        # A script that is not the shell's reads a variable without a dollar sign.
        variables.update(name for name in names.words & environment.keys() if not _IGNORED_VARIABLE.fullmatch(name))
    return variables


def _is_toolchain_variable(name: str) -> bool:
    return bool(_TOOLCHAIN_VARIABLE.fullmatch(name) or WRAPPER_VARIABLE.fullmatch(name))


def operating_system() -> list[str]:
    """Return what stands for the system's headers and libraries."""
    release: Mapping[str, str] = {}
    with suppress(OSError):
        release = platform.freedesktop_os_release()
    return [release.get("ID", ""), release.get("VERSION_ID", ""), platform.machine(), *platform.libc_ver()]


class Toolchain:
    """The programs that scripts would find in an environment. Nothing of the checkout is ever run."""

    def __init__(self, names: ScriptNames, environment: Mapping[str, str], deadline: Deadline) -> None:
        self._names = names
        self._environment = environment
        self._deadline = deadline
        # A relative folder lies in the workspace, whose files count as sources.
        folders = environment.get("PATH", os.defpath).split(os.pathsep)
        self._search_path = os.pathsep.join(filter(os.path.isabs, folders))

    def programs(self) -> dict[str, list[str]]:
        """Return what each program that the scripts may run is known by, under its name."""
        return self._identify_all([*COMPILERS, *_BUILD_TOOLS, *self._named_programs()])

    def compilers(self) -> dict[str, list[str]]:
        """Return what `programs` does, for the compilers alone."""
        return self._identify_all([*COMPILERS, *filter(_is_compiler, self._named_programs())])

    def _named_programs(self) -> set[str]:
        programs = _programs_among(self._names.commands, self._names.words)
        for variable, usual_place in _GPU_KITS:
            kit = self._environment.get(variable) or usual_place
            programs.update([f"{kit}/bin/hipcc", f"{kit}/bin/nvcc", f"{kit}/llvm/bin/clang++"])
        for variable in counting_variables(self._names, self._environment):
            # A value may be a whole command, as in CC="ccache gcc".
            value = self._environment.get(variable, "")
            programs.update(value.split()[:1])
            programs.update(filter(_is_compiler, words_in(value)))
        return programs

    def _identify_all(self, programs: Iterable[str]) -> dict[str, list[str]]:
        identities = {}
        for program in sorted(set(programs)):
            path = self._find(program)
            if path:
                identities[program] = self._identify(path)
        return identities

    def _find(self, program: str) -> str | None:
        program = re.sub(r"\$\{?(\w+)\}?", lambda match: self._environment.get(match[1], ""), program)
        if program.startswith("~/"):
            program = os.path.expanduser(program)
        is_in_workspace = "/" in program and not os.path.isabs(program)
        if is_in_workspace or "\0" in program:
            return None
        return shutil.which(program, path=self._search_path)

    def _identify(self, path: str) -> list[str]:
        identity = [self._version_of(path)] if _is_compiler(path) else []
        # The list grows while it is read: each script adds the programs that it runs.
        paths = [os.path.realpath(path)]
        for file in paths:
            identity.append(_content_hash(file, self._deadline))
            if len(paths) < _MOST_PROGRAMS_BEHIND:
                paths += [behind for behind in self._programs_behind(file) if behind not in paths]
        return identity

    def _programs_behind(self, path: str) -> list[str]:
        """Return the real paths of the programs that a script runs. For any other file there are none."""
        try:
            with open(path, "rb") as file:
                text = os.fsdecode(file.read(_LARGEST_WRAPPER_BYTES))
        except PermissionError:
            return []
        if not text.startswith("#!"):
            return []
        words = words_in(text)
        programs = _programs_among(set(commands_in(text)), words)
        # A script finds its neighbours by a path that it computes.
        programs.update(os.path.join(os.path.dirname(path), word) for word in words if word not in _PLAIN_COMMANDS)
        found_paths = filter(None, map(self._find, sorted(programs)))
        return list(dict.fromkeys(map(os.path.realpath, found_paths)))

    def _version_of(self, path: str) -> str:
        with tempfile.TemporaryDirectory(prefix="ci-lib-") as empty_folder:

            def ask() -> bytes:
                return subprocess.run(
                    [path, "--version"],
                    cwd=empty_folder,
                    env={**self._environment, "PATH": self._search_path, "LC_ALL": "C"},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=_VERSION_SECONDS,
                    check=False,
                ).stdout

            try:
                return os.fsdecode(call_in_background(ask, self._deadline.check))
            except subprocess.TimeoutExpired:
                raise NodeFault(f"{path} --version gave no answer within {_VERSION_SECONDS} seconds") from None
            except OSError:
                # A file that only a shell can start is known by its content alone.
                return ""


def _is_compiler(program: str) -> bool:
    return _COMPILER_NAME.fullmatch(os.path.basename(program)) is not None


def _programs_among(commands: Iterable[str], words: Iterable[str]) -> set[str]:
    """Return the commands, and the words that may name a program that is handed to another, as in -DCC=gcc-13."""
    programs = {command.replace('"', "") for command in commands}
    programs.update(word for word in words if os.path.isabs(word) or _is_compiler(word))
    return programs - _PLAIN_COMMANDS


def _content_hash(path: str, deadline: Deadline) -> str:
    status = os.stat(path)
    if not os.access(path, os.R_OK):
        return f"{status.st_size} {status.st_mtime_ns}"
    version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if version not in _content_hashes:
        _content_hashes[version] = files.sha256_of(Path(path), deadline.check)
    return _content_hashes[version]
