"""Runs a stage's own `gpu.check`, and tells a mistake in that script from a GPU that does not work."""

import re

from ci_lib.config.gpus import Gpu
from ci_lib.errors import ConfigurationFault, Fault, MissingGpu, NodeFault
from ci_lib.gpu.listing import run_check
from ci_lib.gpu.vendor import CANNOT_START_STATUSES, last_line
from ci_lib.gpu.vendors import VENDORS
from ci_lib.runtime.base import Session
from ci_lib.system.cancellation import Deadline

# Without this, `missing-command | grep gpu` would end with the status of grep.
_KEEP_STATUS_OF_MISSING_COMMAND = (
    """trap '[[ " ${PIPESTATUS[*]} " =~ " "(126|127)" " && $- == *e* ]] && exit ${BASH_REMATCH[1]}' ERR"""
)
# The script reaches bash in a variable, so that bash's messages quote and count the user's lines alone.
_SCRIPT_VARIABLE = "CI_LIB_GPU_CHECK_SCRIPT"

# The shells and Python say this when something that the script names is not installed.
_NOT_INSTALLED = re.compile(r": command not found$|: \d+: \S+: not found$|^ModuleNotFoundError: ")
# They, the parsers of options and nvidia-smi say this when the script is wrongly written.
_WRONGLY_WRITTEN = re.compile(
    r"[Ss]yntax ?[Ee]rror|unexpected EOF while looking|: unbound variable$|: bad substitution$|: missing `\]'$"
    # A missing file is a mistake, unless it is one that a driver makes.
    r"|(?:^bash|: line \d+): (?:cd: )?(?!/dev/|/sys/|/proc/)[^:]+: No such file or directory$"
    r"|: can't open file '|^NameError: "
    r"|unrecognized (?:option|arguments)|invalid option|Invalid combination of input arguments|is not a valid field"
)


class CheckNotInstalled(ConfigurationFault, MissingGpu):
    """The host lacks a command that is to find another vendor's GPU.

    Either the name is mistyped or the machine has no such GPU. So the stage can be skipped, but no node is blamed.
    """


def smoke_test(request: Gpu, session: Session, deadline: Deadline) -> None:
    """Run the stage's own `gpu.check`, if it has one, and raise a fault if that fails."""
    if not request.check:
        return
    script = f'{_KEEP_STATUS_OF_MISSING_COMMAND}; eval "${_SCRIPT_VARIABLE}"'
    status, text = run_check(session, script, "the stage's GPU check", deadline, {_SCRIPT_VARIABLE: request.check})
    if status != 0:
        raise _fault_for(request, status, text, in_container=session.image is not None)


def _fault_for(request: Gpu, status: int, text: str, *, in_container: bool) -> Fault:
    is_vendor_known = request.vendor in VENDORS
    missing_line = _first_match(_NOT_INSTALLED, text)
    if missing_line or status in CANNOT_START_STATUSES:
        problem = f"the stage's GPU check cannot run a command: {last_line(missing_line or text)}"
        place = "in the image" if in_container else "on this machine"
        hint = f"Correct gpu.check, or install the command {place}. The check runs before the stage's packages arrive."
        if is_vendor_known or in_container:
            return ConfigurationFault(problem, hint=hint)
        return CheckNotInstalled(problem, hint=hint)

    mistake_line = _first_match(_WRONGLY_WRITTEN, text)
    if mistake_line:
        problem = f"the stage's GPU check has a mistake: {last_line(mistake_line)}"
        return ConfigurationFault(problem, hint="Correct gpu.check.")

    problem = f"the stage's GPU check exited with status {status}: {last_line(text)}"
    if is_vendor_known:
        return NodeFault(problem)
    # For any other vendor, this check is the only way to tell whether the machine has such a GPU at all.
    return MissingGpu(problem)


def _first_match(pattern: re.Pattern[str], text: str) -> str | None:
    for line in text.splitlines():
        if pattern.search(line):
            return line
    return None
