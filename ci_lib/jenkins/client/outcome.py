"""What an ended build amounts to."""

from collections.abc import Callable
from dataclasses import dataclass

from ci_lib.errors import Fault, Interrupted
from ci_lib.jenkins.client.builds import Build, MissingArtifact
from ci_lib.jenkins.client.connection import printable
from ci_lib.jenkins.client.polling import Poller
from ci_lib.results.base import Record
from ci_lib.results.run import RunResult, Status

_LARGEST_RESULT = 256 << 20
_EXIT_CODES = {
    "SUCCESS": 0,
    "UNSTABLE": 1,
    "FAILURE": 1,
    "ABORTED": Interrupted.exit_code,
    "NOT_BUILT": Interrupted.exit_code,
}
# A build of only some stages is marked UNSTABLE when they pass, so that nobody takes it for a whole one.
_RESULTS_OF_A_PASS = ("SUCCESS", "UNSTABLE")


class _Archived(Record):
    """No more of `run.json` than is needed, since the agents may have another release of ci-lib."""

    status: Status


@dataclass(frozen=True)
class Outcome:
    # Jenkins' word for how the build ended.
    result: str
    # The status in run.json, which also tells a fault from a failure, and a partial pass from both.
    status: Status | None

    def __str__(self) -> str:
        if not self.status:
            return self.result
        if self._is_overruled:
            return (
                f"{self.result} on Jenkins, although its run.json says {self.status}. "
                "The cause lies outside the stages' results: look for it in the console."
            )
        return f"{self.status} ({self.result} on Jenkins)"

    @property
    def exit_code(self) -> int:
        if self.status and not self._is_overruled:
            return RunResult(status=self.status).exit_code
        return _EXIT_CODES.get(self.result, Fault.exit_code)

    @property
    def _is_overruled(self) -> bool:
        """Whether `run.json` reports a pass that Jenkins does not, as after an abort that came after the report."""
        if self.status is None or self.result in _RESULTS_OF_A_PASS:
            return False
        return RunResult(status=self.status).exit_code == 0


def outcome_of(build: Build, note: Callable[[str], None]) -> Outcome:
    poller = Poller(note)
    result = printable(poller.ask(build.state).result or "no result")
    try:
        text = poller.ask(lambda: build.read_artifact("run.json", _LARGEST_RESULT))
        return Outcome(result, _Archived.model_validate_json(text).status)
    except MissingArtifact:
        return Outcome(result, None)
    except ValueError:
        note("Warning: the build's run.json is not a run's result, so Jenkins' own result counts.")
        return Outcome(result, None)
