"""What every `ci-lib agent` command does around its own work: it is supervised, and it answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ci_lib.errors import CiLibError, ServiceFault
from ci_lib.executor.diagnosis import machine_errors, own_errors, result_for_error
from ci_lib.jenkins.agent.supervision import Supervisor
from ci_lib.jenkins.protocol import write_answer
from ci_lib.logs.listener import Listener
from ci_lib.results.run import StageResult, Status
from ci_lib.system.machine import node_name


@dataclass(frozen=True)
class Answer:
    result: StageResult
    # Further columns of `answer.tsv`.
    details: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class AgentCall:
    """One call of `ci-lib agent` by a Jenkinsfile."""

    protocol: int
    listener: Listener
    # Prints a line on the console.
    say: Callable[[str], None]

    def run_and_write_outcome(self, name: str, work: Callable[[], Answer], attempt: int = 1) -> StageResult:
        """Do the work of the stage `name`. Whatever happens, the Jenkinsfile learns who is to blame."""
        supervisor = Supervisor(name, attempt, self.say)
        try:
            with own_errors(self.say), machine_errors(), supervisor.supervising():
                answer = work()
        except CiLibError as error:
            answer = _answer_for(error)
        if supervisor.abandonment and answer.result.status is Status.ABORTED:
            # A Jenkins that reads this was away and has come back. It never lost the agent.
            answer = _answer_for(ServiceFault(supervisor.abandonment.value))
        if supervisor.owns_workspace:
            write_answer(self.protocol, answer.result, answer.details)
        return answer.result


def _answer_for(error: CiLibError) -> Answer:
    return Answer(result_for_error(error).model_copy(update={"node": node_name()}))
