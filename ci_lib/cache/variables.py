"""Which of the host's variables count in the key of a stage that inherits them."""

import re
from collections.abc import Iterable, Mapping

from ci_lib.cache.scripts import ScriptNames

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
    | LD_LIBRARY_PATH | LD_PRELOAD | LD_RUN_PATH | SOURCE_DATE_EPOCH | [A-Z]+SAN_OPTIONS
    | GTEST_ (?! COLOR ) \w+ | PYTEST_ (?: ADDOPTS | PLUGINS | DISABLE_PLUGIN_AUTOLOAD | TIMEOUT )
    | CTEST_ (?: CONFIGURATION_TYPE | NO_TESTS_ACTION ) | PYTHONWARNINGS | PYTHONHASHSEED | PYTHONDEVMODE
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
# These describe the login or the Jenkins build. They count only for a stage whose own scripts read them.
_VOLATILE_VARIABLE = re.compile(
    r"""
      HOME | USER | USERNAME | LOGNAME | HOSTNAME | SHELL | DISPLAY | COLUMNS | LINES | COLORTERM | TMP | TEMP | CI
    | (?: SSH | XDG | DBUS | TMUX | TERM | SUDO | JENKINS | HUDSON | JOB | CHANGE | GIT | GITHUB | SLURM ) _\w+
    | BUILD_ (?: ID | NUMBER | TAG | URL | DISPLAY_NAME ) | BRANCH_NAME | TAG_NAME | STAGE_NAME
    | RUN_\w+_URL | NODE_NAME | NODE_LABELS | EXECUTOR_NUMBER | WORKSPACE | WORKSPACE_TMP | PYTEST_CURRENT_TEST
    """,
    re.VERBOSE,
)


def named_variables(names: ScriptNames) -> set[str]:
    """Return the variables that count because the scripts name them, whether this machine sets them or not."""
    toolchain_variables = set(filter(_is_toolchain_variable, names.words))
    return {name for name in names.variables | toolchain_variables if not _IGNORED_VARIABLE.fullmatch(name)}


def counting_variables(names: ScriptNames, environment: Mapping[str, str]) -> set[str]:
    """Return every variable that counts for these scripts in this environment."""
    variables = named_variables(names)
    if names.uses_toolchain:
        variables.update(filter(_is_toolchain_variable, environment))
        # A script may hand a variable's name to any tool.
        variables.update(lasting_variables(names.words & environment.keys()))
        # An exported function, such as `module`, is a variable of this name.
        variables.update({f"BASH_FUNC_{command}%%" for command in names.commands} & environment.keys())
    return variables


def lasting_variables(variables: Iterable[str]) -> set[str]:
    """Return the variables but for those that are different in the next shell or the next build."""
    return {
        name for name in variables if not _IGNORED_VARIABLE.fullmatch(name) and not _VOLATILE_VARIABLE.fullmatch(name)
    }


def _is_toolchain_variable(name: str) -> bool:
    return bool(_TOOLCHAIN_VARIABLE.fullmatch(name) or WRAPPER_VARIABLE.fullmatch(name))
