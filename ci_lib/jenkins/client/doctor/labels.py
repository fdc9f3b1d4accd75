"""The labels that stages ask for, against the server's agents and clouds. The server evaluates each expression."""

from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import quote

from ci_lib.config import placeholders
from ci_lib.config.graph import cells_of
from ci_lib.config.model import Pipeline
from ci_lib.config.resolve import as_variables, axis_values
from ci_lib.errors import UsageError
from ci_lib.jenkins.client.connection import Connection
from ci_lib.jenkins.client.doctor.findings import Check, State, could_not_check, listed
from ci_lib.results.base import Record

# The empty label stands for any agent, but has no page on the server. This expression has one, and matches all.
_ANY_AGENT = "!ci-lib-no-such-label"


class _Node(Record):
    nodeName: str  # empty for the controller's own node
    numExecutors: int


class _Label(Record):
    nodes: tuple[_Node, ...]
    clouds: tuple[Record, ...] = ()


class _Computer(Record):
    displayName: str
    offline: bool


class _Computers(Record):
    computer: tuple[_Computer, ...]


def examine(connection: Connection, pipeline: Pipeline) -> Iterator[Check]:
    try:
        computers = connection.read(_Computers, "computer/", "computer[displayName,offline]").computer
    except UsageError as error:
        yield Check("label", "", "unknown", could_not_check(error))
        return
    offline = {computer.displayName for computer in computers if computer.offline}
    for expression, users in _labels(pipeline).items():
        yield _examine_label(connection, expression, users, offline)


def _labels(pipeline: Pipeline) -> dict[str, list[str]]:
    """Return who asks for each label when the parameters have their defaults, whatever the stages' conditions say."""
    users = defaultdict(list)
    users[pipeline.jenkins.agent.strip()].append("jenkins.agent")
    defaults = {name: parameter.default_value for name, parameter in pipeline.parameters.items()}
    for cell in cells_of(pipeline).values():
        values = as_variables(defaults | axis_values(cell))
        label = placeholders.fill(cell.stage.agent or "", values)
        users[label.strip()].append(cell.id)
    return users


def _examine_label(connection: Connection, expression: str, users: list[str], offline: set[str]) -> Check:
    def finding(state: State, detail: str, remedy: str = "") -> Check:
        return Check("label", expression or "(any agent)", state, detail, remedy)

    try:
        path = f"label/{quote(expression or _ANY_AGENT, safe='')}/"
        label = connection.read(_Label, path, "nodes[nodeName,numExecutors],clouds[name]")
    except UsageError as error:  # some servlet containers also refuse a slash or a backslash in a path
        return finding("unknown", could_not_check(error))

    agents = sorted(_name(node) for node in label.nodes if node.numExecutors)
    online = [agent for agent in agents if agent not in offline]
    waiting = f"{listed(users)} would wait"
    if online:
        return finding("ok", listed(online))
    if label.clouds:
        return finding("ok", "no agent is online, but a cloud can start one")
    if agents:
        detail = f"every agent that has it is offline ({listed(agents)}), so {waiting}"
        return finding("warning", detail, "Bring one online under Manage Jenkins > Nodes.")
    if label.nodes:
        detail = f"only nodes without executors match it, so {waiting}"
        return finding("problem", detail, "Add an agent, or give one executors, under Manage Jenkins > Nodes.")
    remedy = "Correct the label in the configuration, or give it to an agent under Manage Jenkins > Nodes."
    return finding("problem", f"no agent or cloud has it, so {waiting}", remedy)


def _name(node: _Node) -> str:
    return node.nodeName or "Built-In Node"
