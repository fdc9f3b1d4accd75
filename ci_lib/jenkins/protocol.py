"""What passes between the Jenkinsfile and `ci-lib agent`, through files in the agent's workspace.

A Jenkinsfile from one release must work with every later one. So requests only ever gain optional keys,
and a Jenkinsfile names the protocol in which it wants its answers:

1. `result.json` and `outcome`; from `plan`, also `plan.tsv`.
2. `answer.tsv`, which saves steps on the controller; from `plan`, also `schedule.tsv`.
3. The same files. Only a pipeline with `root`, `sparse` or `checkout: false` asks for it. An agent with an earlier
   ci-lib then refuses the stage, where it would have run it in the wrong folder.

`answer.tsv` may gain a column within a protocol, if a Jenkinsfile can both ignore it and do without it.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from ci_lib.errors import UsageError
from ci_lib.results.base import Layer
from ci_lib.results.run import Record, StageResult, Status
from ci_lib.system import files

SOURCE = Path("source")
RUN = Path("run")
PLAN = RUN / "plan.json"
REQUEST = RUN / "request.json"
CLONE_REQUEST = RUN / "clone.json"
# The Jenkinsfile records the reports in this folder.
JUNIT = RUN / "junit"
# The report finds those of the build's artifacts here that it needs.
ARCHIVED = RUN / "archived"

FIRST_PROTOCOL = 1
TABLE_PROTOCOL = 2
MONOREPO_PROTOCOL = 3
MOST_ATTEMPTS = 3
# The Jenkinsfile lets a stage be silent for at least this long.
SHORTEST_SILENCE_SECONDS = 600

# A fault with any other blame has the outcome "fault", which the Jenkinsfile does not try again.
_OUTCOME_BY_BLAME = {
    "node": "node-fault",
    "node-or-change": "gpu-lost",
    "setup": "setup-fault",
    "service": "service-fault",
}
_TABLE_ESCAPES = str.maketrans({"\t": " ", "\r": " ", "\n": "\x1f"})

R = TypeVar("R", bound=Record)


class AttemptRecord(Record):
    """The Jenkinsfile's record of one attempt. `result` is the text that `ci-lib agent` answered with."""

    outcome: str
    node: str | None = None
    status: int | None = None
    problem: str | None = None
    result: str | None = None
    # What `ci-lib agent` answered with after Jenkins had interrupted it.
    interrupted_result: str | None = None
    # Whether the build's artifacts hold this attempt's `tests/<stage>.jsonl`.
    archived_test_results: bool = False

    def answer(self) -> StageResult | None:
        text = self.result
        if self.outcome == "aborted":
            text = text or self.interrupted_result
        return StageResult.model_validate_json(text) if text else None


class CloneRequest(Record):
    """What the job's checkout is about to do."""

    url: str
    pulls_lfs: bool = False


class PlanRequest(Record):
    digest: str
    configuration: tuple[Layer, ...]
    parameters: dict[str, bool | str | None] = {}
    # The fingerprints of the previous build's defaults. See `jenkins.parameters`.
    previous_defaults: str | None = None
    causes: str = ""
    checkout: dict[str, str | None] = {}


class StageRequest(Record):
    stage: str
    attempt: int = 1
    attempts: dict[str, tuple[AttemptRecord, ...]] = {}


class ReportRequest(Record):
    attempts: dict[str, tuple[AttemptRecord, ...]] = {}
    ended: dict[str, Status] = {}
    aborted: bool = False
    # The stage at whose failure `fail_fast` stopped the others.
    stopped_by: str | None = None
    # A build that got no plan has no other way to know it.
    main_branch: str | None = None
    html_description: bool = False


def require_known_protocol(protocol: int) -> None:
    """Refuse a Jenkinsfile of a later release. It takes the exit status of a usage error to mean just that."""
    if not FIRST_PROTOCOL <= protocol <= MONOREPO_PROTOCOL:
        raise UsageError(f"the Jenkinsfile speaks protocol {protocol}, which needs a later ci-lib on this agent")


def read(kind: type[R], path: Path = REQUEST) -> R:
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        raise UsageError(f"there is no {path}: `ci-lib agent` is for the Jenkinsfile. Use: ci-lib run") from None
    except ValueError as error:
        raise UsageError(f"cannot read {path}; run `ci-lib generate` and commit the result: {error}") from None


def write_answer(protocol: int, result: StageResult, details: Mapping[str, str]) -> None:
    """Tell the Jenkinsfile how the attempt ended. `details` are further columns, which protocol 1 lacks."""
    result_json = result.model_dump_json(exclude_defaults=True)
    if protocol == FIRST_PROTOCOL:
        files.write_text(RUN / "result.json", result_json)
        # The outcome goes last: once it is there, the result is whole.
        files.write_text(RUN / "outcome", f"{_first_protocol_outcome(result)}\n")
    else:
        row = {"outcome": _outcome(result), "reason": result.reason, "last_lines": result.tail, "result": result_json}
        write_table(RUN / "answer.tsv", [{**row, **details}])


def _first_protocol_outcome(result: StageResult) -> str:
    if result.blame == "setup":
        # This is the only outcome after which that Jenkinsfile tries another agent, and calls no node sick.
        return "checkout-fault"
    return _outcome(result)


def _outcome(result: StageResult) -> str:
    if result.status.succeeded:
        return str(Status.PASSED)
    if result.status is Status.ABORTED:
        # The signal was no abort of the build, or the Jenkinsfile would not be reading this.
        return "lost"
    return _OUTCOME_BY_BLAME.get(result.blame or "", str(result.status))


def as_column(fact: bool) -> str:
    return "true" if fact else "false"


def write_table(path: Path, rows: Sequence[Mapping[str, str]]) -> None:
    """Write tab-separated values under a header. In a value, U+001F stands for a line break."""
    lines = ["\t".join(rows[0])]
    for row in rows:
        lines.append("\t".join(value.translate(_TABLE_ESCAPES) for value in row.values()))
    files.write_text(path, "".join(f"{line}\n" for line in lines))
