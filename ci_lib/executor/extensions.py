"""Expands the `env` values that extend a variable of the image or the host, which only the session knows."""

from collections.abc import Mapping, Sequence

from ci_lib.config.extensions import expand, references_in
from ci_lib.errors import SetupFault
from ci_lib.runtime.base import Session
from ci_lib.system.cancellation import Deadline

# The first null character sets the answer apart from any warning that bash prints as it starts.
_PRINT_VARIABLES = """
printf '\\0'
for ci_lib_name in {names}; do
    if [[ -n ${{!ci_lib_name+set}} ]]; then printf '%s=%s\\0' "$ci_lib_name" "${{!ci_lib_name}}"; fi
done
"""


def extend_variables(session: Session, extensions: Mapping[str, str], deadline: Deadline) -> None:
    """Set each of these variables to its expanded value. The session must have all its other variables already."""
    for name, text in extensions.items():
        environment = _read_variables(session, references_in(text), deadline)
        session.variables[name] = expand(name, text, environment)


def _read_variables(session: Session, names: Sequence[str], deadline: Deadline) -> dict[str, str]:
    """Return those of the variables that a script would find set."""
    status, output = session.capture(_PRINT_VARIABLES.format(names=" ".join(names)), deadline)
    if status != 0:
        raise SetupFault(f"cannot read the stage's variables {', '.join(names)}: bash exited with {status}")
    variables = {}
    for assignment in output.split("\0")[1:-1]:
        name, _, value = assignment.partition("=")
        variables[name] = value
    return variables
