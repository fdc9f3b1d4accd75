"""The commands that the Jenkinsfile calls."""

from typing import TYPE_CHECKING

import click

from ci_lib.cli.options import debug_option

if TYPE_CHECKING:
    from ci_lib.jenkins.agent.answering import AgentCall
    from ci_lib.results.run import StageResult

_protocol_option = click.option(
    "--protocol",
    type=int,
    default=1,
    show_default=True,
    metavar="N",
    help="The format in which the Jenkinsfile wants its answer.",
)


@click.group()
def agent() -> None:
    """What the Jenkinsfile calls, in an agent's workspace."""


def _open_call(protocol: int) -> "AgentCall":
    from ci_lib.cli.display import PlainDisplay
    from ci_lib.jenkins.agent.answering import AgentCall
    from ci_lib.jenkins.protocol import require_known_protocol

    require_known_protocol(protocol)
    display = PlainDisplay()
    return AgentCall(protocol, display, lambda line: display.write(f"{line}\n"))


def _finish(name: str, result: "StageResult") -> int:
    from ci_lib.report.text import outcome_line
    from ci_lib.results.run import RunResult

    # A stage that has a log has ended it with its reason.
    if result.reason and not result.log:
        click.echo(outcome_line(name, result))
    return RunResult(status=result.status).exit_code


@agent.command()
@_protocol_option
@debug_option
def prepare(protocol: int) -> None:
    """Make Jenkins' next checkout a partial clone, if one will work."""
    from ci_lib.jenkins.agent.partial_clone import prepare
    from ci_lib.jenkins.protocol import require_known_protocol

    require_known_protocol(protocol)
    prepare(click.echo)


@agent.command()
@_protocol_option
@debug_option
def plan(protocol: int) -> int:
    """Check the configuration's digest, and decide what each stage does."""
    from ci_lib.jenkins.agent.plan import plan
    from ci_lib.report.text import plan_table

    call = _open_call(protocol)
    return _finish("plan", plan(call, lambda build_plan: call.say("\n".join(plan_table(build_plan)))))


@agent.command()
@_protocol_option
@debug_option
def stage(protocol: int) -> int:
    """Make one attempt at one stage."""
    from ci_lib.jenkins.agent.shielding import restart_behind_relay

    # This comes before the slow imports, which the restart would repeat.
    restart_behind_relay()

    from ci_lib.jenkins.agent.stage import stage
    from ci_lib.jenkins.protocol import StageRequest, read

    call = _open_call(protocol)
    request = read(StageRequest)
    return _finish(request.stage, stage(call, request))


@agent.command()
@_protocol_option
@debug_option
def report(protocol: int) -> int:
    """Merge the stages' results into run.json and the report."""
    from ci_lib.jenkins.agent.report import report

    return _finish("report", report(_open_call(protocol)))
