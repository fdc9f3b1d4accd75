"""Runs a stage's `gpu.identify`, which names the model of a card whose vendor ci-lib does not know."""

import re

from ci_lib.errors import ConfigurationFault
from ci_lib.gpu.listing import run_check
from ci_lib.gpu.vendor import last_line
from ci_lib.runtime.base import Session
from ci_lib.system.cancellation import Deadline

_SCRIPT_VARIABLE = "CI_LIB_GPU_IDENTIFY_SCRIPT"
# Drivers warn on standard error at any moment. So standard output is held back, and then printed between two tags.
_PRINT_IN_TAGS = f'model=$(set -e; eval "${_SCRIPT_VARIABLE}"); printf "<model>%s</model>" "$model"'
_ONE_LINE_IN_TAGS = re.compile(r"<model>(?P<line>.*)</model>")
_LONGEST_MODEL = 200


def identify_card(script: str, session: Session, deadline: Deadline) -> str:
    """Return the one line that the script prints, with single spaces between its words."""
    status, text = run_check(session, _PRINT_IN_TAGS, "gpu.identify", deadline, {_SCRIPT_VARIABLE: script})
    hint = "Correct gpu.identify. It must print the card's model, such as 'Arc A770', and nothing else."
    if status != 0:
        raise ConfigurationFault(f"gpu.identify exited with status {status}: {last_line(text)}", hint=hint)

    printed = _ONE_LINE_IN_TAGS.search(text)
    model = " ".join(printed["line"].split()) if printed else ""
    if not 0 < len(model) <= _LONGEST_MODEL:
        raise ConfigurationFault(f"gpu.identify did not print one line of 1 to {_LONGEST_MODEL} characters", hint=hint)
    return model
