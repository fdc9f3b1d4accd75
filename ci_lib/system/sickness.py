"""Tells a sick machine, which a reboot or a repair could cure, from a healthy one that refuses a request."""

import errno
import os

from ci_lib.errors import NodeFault, SetupFault

# Any other refusal, such as a missing file or a name that is too long, says nothing about the machine's health.
_SICK_MACHINE_ERRORS = (
    errno.EAGAIN,
    errno.EDQUOT,
    errno.EIO,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENODEV,
    errno.ENOLCK,
    errno.ENOMEM,
    errno.ENOSPC,
    errno.EROFS,
    errno.ESTALE,
)


def fault_class_for(error: OSError) -> type[NodeFault]:
    """Return the class of fault for a refusal of the operating system."""
    return NodeFault if error.errno in _SICK_MACHINE_ERRORS else SetupFault


def shows_sick_machine(message: str) -> bool:
    """Return whether another program's message quotes an error that only a sick machine gives."""
    lower_case_message = message.lower()
    return any(os.strerror(number).lower() in lower_case_message for number in _SICK_MACHINE_ERRORS)
