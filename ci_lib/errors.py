"""Every error that ci_lib raises on purpose. Each carries its exit status and says what to do next."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class CiLibError(Exception):
    """The base of every error of ci_lib. `problem` says what is wrong, and `hint` what to do about it."""

    exit_code = 1

    def __init__(self, problem: str = "", *, hint: str = "") -> None:
        message = f"{problem}. {hint}" if hint else problem
        super().__init__(message)
        self.problem = problem
        self.hint = hint


class UsageError(CiLibError):
    """The command, an argument or a parameter is wrong."""

    exit_code = 2


class BadAddress(UsageError):
    """A service's address is to come from a variable, which is not set or holds no such address."""


class Position(NamedTuple):
    """A place in a configuration file."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong in a configuration. It has no position if the pipeline was built in code."""

    message: str
    position: Position | None = None

    def __str__(self) -> str:
        if self.position is None:
            return self.message
        return f"{self.position}: {self.message}"


class ConfigError(UsageError):
    """The configuration is wrong, in every way that `problems` lists."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        lines = [str(problem) for problem in self.problems]
        super().__init__("\n".join(lines))


class StageFailed(CiLibError):
    """The change under test is bad. This is final: it would fail on another machine too."""


class TimedOut(StageFailed):
    """The work outlasted its time limit."""


class Fault(CiLibError):
    """Something other than the change is broken."""

    exit_code = 3


class NodeFault(Fault):
    """This machine is broken, so the stage may pass on another one.

    Jenkins may reboot the machine for it. Where neither that nor a repair would help, raise SetupFault.
    """


class SetupFault(NodeFault):
    """This machine is well, but lacks something that the stage asks for. Another may have it, unless it is a typo."""


class PermissionDenied(SetupFault):
    """This user may not open the container engine's socket or a GPU's device file."""


class MissingGpu(NodeFault):
    """This machine does not have the GPUs that the stage asks for."""


class UnsuitableGpu(MissingGpu, SetupFault):
    """Nothing is broken, but this machine's GPUs are of another kind than the stage asks for, or too few."""


class GpuLost(NodeFault):
    """The stage failed and left its GPU broken: either the machine or the change is to blame."""


class ServiceFault(Fault):
    """Something that all machines share is broken, so no machine is to blame."""


class HistoryUnavailable(ServiceFault):
    """The plan could not read the perf history, so trying the stage again would not help."""


class ConfigurationFault(Fault):
    """A mistake in the configuration or in the agents' set-up has come to light. It would on any other machine too."""


class InternalError(Fault):
    """ci-lib itself went wrong. Neither the change nor the machine is to blame."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(
            f"a bug in ci-lib: {type(cause).__name__}: {cause}", hint="Please report it, with the traceback in the log."
        )


class ShellExited(CiLibError):
    """The user had a shell in place of the stage's work, so the stage has neither passed nor failed."""


class NoTestChosen(CiLibError):
    """The run was asked for certain tests, and this stage has none of them."""


class Interrupted(CiLibError):
    """A signal asked the run to stop."""

    exit_code = 130


class Cancelled(Interrupted):
    """Another stage has failed, and `fail_fast` stops this one."""

    def __init__(self, failed_stage: str) -> None:
        super().__init__(f"fail_fast stopped it, since {failed_stage} failed")
        self.failed_stage = failed_stage
