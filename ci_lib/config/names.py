"""Checks the names that an author chooses for stages, variables and parameters."""

import re

from ci_lib.config import limits
from ci_lib.config.condition_words import BUILD_VARIABLES, FUNCTIONS
from ci_lib.config.validators import require_match

# The Jenkinsfile has stages of the first two names. The third is an option of Jenkins' `parallel` step.
_RESERVED_STAGE_NAMES = ("plan", "report", "failFast")

_VARIABLES_SET_BY_CI_LIB = (
    "CI_STAGE",
    "CI_BRANCH",
    "CI_COMMIT",
    "CI_BASE",
    "CI_NODE",
    "CI_PACKAGES",
    "CI_PREFIX",
    "CI_LIB_STAGE_ID",
)

# Jenkins puts parameters and secrets into the environment of ci-lib itself, and ignores their case.
_ESSENTIAL_VARIABLES = re.compile(
    r"""
    # The shell, the dynamic linker and Python read these.
    PATH | HOME | USER | SHELL | PWD | IFS | ENV | BASH_ENV | TMPDIR | LD_\w* | PYTHON(PATH|HOME)
    # Jenkins sets these.
    | CI | WORKSPACE(_TMP)? | NODE_(NAME|LABELS) | (BRANCH|TAG|STAGE|JOB)_NAME | BUILD_(NUMBER|ID|URL|TAG)
    | JENKINS_(URL|HOME|\w+_COOKIE) | CHANGE_(ID|FORK|TARGET|BRANCH)
    # These belong to Docker, git and ci-lib.
    | DOCKER_(HOST|CONFIG|CONTEXT) | GIT_(DIR|COMMIT|BRANCH|URL|WORK_TREE) | CI_LIB_\w*
    """,
    re.IGNORECASE | re.VERBOSE,
)

_JINJA_CONSTANTS = ("true", "false", "none", "True", "False", "None")
_JINJA_KEYWORDS = ("and", "or", "not", "in", "is", "if", "else", "self")
# This name was free for users before conditions knew it. Their parameter or axis takes its place.
_LATER_WORDS = {"version_tag"}
_WORDS_OF_CONDITIONS = {*BUILD_VARIABLES, *FUNCTIONS, *_JINJA_CONSTANTS, *_JINJA_KEYWORDS} - _LATER_WORDS

_NAME_PATTERN = rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{limits.NAME_LENGTH - 1}}}"
_NAME_RULE = f"a name: use up to {limits.NAME_LENGTH} letters, digits, '-' and '_', starting with a letter or digit"


def check_name(name: str) -> None:
    """Check the name of a stage, an image, a package or a benchmark."""
    require_match(name, _NAME_PATTERN, _NAME_RULE)


def check_not_reserved_stage(name: str) -> None:
    if name in _RESERVED_STAGE_NAMES:
        raise ValueError(f"the stage name {name!r} is reserved; choose another")


def check_variable(name: str) -> None:
    require_match(name, r"[A-Za-z_][A-Za-z0-9_]{0,99}", "a variable name: use letters, digits and '_'")
    if name in _VARIABLES_SET_BY_CI_LIB:
        raise ValueError(f"ci-lib sets {name} itself; choose another name")


def check_not_essential_variable(name: str) -> None:
    if _ESSENTIAL_VARIABLES.fullmatch(name):
        raise ValueError(f"{name} would replace a variable that Jenkins or the shell needs; choose another name")


def check_not_word_of_conditions(name: str) -> None:
    if name in _WORDS_OF_CONDITIONS:
        raise ValueError(f"{name!r} already has a meaning in conditions; choose another name")
