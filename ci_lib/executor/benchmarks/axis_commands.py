"""Runs the scripts of a benchmark's axes that are written `{command: SCRIPT}`, and reads the values that they print."""

import re
from collections.abc import Mapping, Sequence

from ci_lib.config import limits
from ci_lib.errors import StageFailed
from ci_lib.executor.context import StageContext
from ci_lib.runtime.base import BASH

# Each of them would reach the case's name, where nobody could see or type it. Most are the codes of colours.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class AxisCommands:
    """Runs each of one benchmark's scripts once, in the stage's session.

    `values` holds what each script has printed. `stand_ins` are the values to use for a script that fails.
    """

    def __init__(self, context: StageContext, benchmark: str, stand_ins: Mapping[str, Sequence[str]]) -> None:
        self.values: dict[str, Sequence[str]] = {}
        self._context = context
        self._benchmark = benchmark
        self._stand_ins = stand_ins

    def list_values(self, axis: str, script: str) -> Sequence[str]:
        """Return the values of an axis. Raises StageFailed if its script fails, or prints nothing that can be used."""
        if script not in self.values:
            self.values[script] = self._run_or_stand_in(axis, script)
        return self.values[script]

    def _run_or_stand_in(self, axis: str, script: str) -> Sequence[str]:
        context = self._context
        context.log.begin(f"{self._benchmark}: listing the values of {axis}")
        try:
            return _values_in(self._output_of(script))
        except _BadListing as error:
            problem = context.secrets.mask(f"benchmark {self._benchmark}: the command of the axis {axis} {error}")
            if script not in self._stand_ins:
                raise StageFailed(problem) from None
        warning = f"{problem}, so this build runs the cases of the other"
        context.log.note(f"warning: {warning}")
        context.run_context.listener.warning(f"{context.job.id}: {warning}")
        return self._stand_ins[script]

    def _output_of(self, script: str) -> bytes:
        """Run a script and return its standard output. Its standard error goes to the stage's log."""
        context = self._context
        session = context.session
        script_file = session.stage_folder.write_input(f"axis-{self._benchmark}-{len(self.values)}.sh", script.encode())
        output = bytearray()

        def collect(data: bytes) -> None:
            output.extend(data)
            if len(output) > limits.TEXT_BYTES:
                raise _BadListing(f"printed more than the limit of {limits.TEXT_BYTES // 10**6} MB")

        try:
            status = session.run(
                [*BASH, session.path(script_file)], collect, context.deadline, errors=context.log.write
            )
        finally:
            context.log.flush()
        if status != 0:
            raise _BadListing(f"ended with exit status {status}")
        return bytes(output)


class _BadListing(Exception):
    """A script gave no values that can be used. The message is the rest of a sentence about the script."""


def _values_in(output: bytes) -> list[str]:
    """Return each line that is not blank once, without the spaces at its ends."""
    values: dict[str, None] = {}
    for number, line in enumerate(output.splitlines(), 1):
        value = _value_in(line, number)
        if value:
            values[value] = None
        if len(values) > limits.CASES:
            raise _BadListing(f"printed more than the limit of {limits.CASES:,} values")
    if not values:
        raise _BadListing("printed no value on its standard output")
    return list(values)


def _value_in(line: bytes, number: int) -> str:
    try:
        # Files that were joined together may each start with a byte order mark.
        value = line.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise _BadListing(f"printed line {number} in another encoding than UTF-8") from None
    if len(value.encode()) > limits.SHORT_TEXT:
        raise _BadListing(f"printed more than the limit of {limits.SHORT_TEXT:,} bytes in line {number}")
    if match := _CONTROL_CHARACTER.search(value):
        raise _BadListing(f"printed the control character U+{ord(match[0]):04X} in line {number}")
    return value
