"""What the generated Jenkinsfile costs a real controller, beside a pipeline written by hand.

It needs a disposable Jenkins in JENKINS_URL, with JENKINS_USER and JENKINS_TOKEN. The controller and its
agents must run on this machine and allow local checkouts, and the agents need ci-lib on their PATH.
It works in a folder of its own, which it removes.
"""

import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import harness

from ci_lib import load, render_jenkinsfile
from ci_lib.jenkins.client import definitions
from ci_lib.jenkins.client.connection import Connection
from ci_lib.jenkins.client.job_config import EMPTY_FOLDER, JobConfigClient
from ci_lib.jenkins.client.jobs import find_job
from ci_lib.jenkins.jenkinsfile.groovy import literal

STAGES_AT_ONCE = 100
CHAIN_LENGTH = 200
WAITING_STAGES = 20
FOUR_HOURS = 4 * 3600
MOST_FLOW_NODES = 5000

BY_HAND = """
stage('plan') {
    node(LABEL) {
        writeFile(file: 'plan.json', text: '{}')
        stash(name: 'plan', includes: 'plan.json')
    }
}
Map branches = [:]
for (int number = 0; number < COUNT; number++) {
    String name = 'cell.' + number
    branches[name] = {
        stage(name) {
            node(LABEL) {
                checkout(scm)
                unstash(name: 'plan')
                sh('echo passed > ' + name + '.log')
                archiveArtifacts(artifacts: name + '.log')
            }
        }
    }
}
parallel(branches)
"""


@dataclass(frozen=True)
class FinishedBuild:
    seconds: float
    console: str

    @property
    def flow_nodes(self) -> int:
        """Jenkins prints one such line for each."""
        return self.console.count("[Pipeline] ")


class Controller:
    def __init__(self, scratch: Path, label: str) -> None:
        self.label = label
        self._scratch = scratch
        self._connection = Connection.configured()
        self._folder = f"ci-lib-bench-{uuid.uuid4().hex[:12]}"
        JobConfigClient(self._connection).create_job(self._folder, EMPTY_FOLDER)

    def close(self) -> None:
        self._connection.post(f"job/{self._folder}/doDelete")

    def project(self, name: str, stages: dict[str, object]) -> harness.Project:
        """Make a repository, and a job that builds it."""
        root = self._scratch / name
        jenkins = {"agent": self.label, "job": f"{self._folder}/{name}", "repository": str(root)}
        project = harness.Project(root, stages, jenkins=jenkins, defaults={"agent": self.label})
        job = definitions.empty(definitions.PLAIN)
        definitions.update(job, load(root / "ci.yaml"), "Jenkinsfile", lambda note: None)
        JobConfigClient(self._connection).create_job(jenkins["job"], ElementTree.tostring(job, encoding="unicode"))
        return project

    def build(self, project: harness.Project, jenkinsfile: str) -> FinishedBuild:
        """Commit the Jenkinsfile and build it. A build that does not pass ends the benchmark."""
        (project.root / "Jenkinsfile").write_text(jenkinsfile)
        project.git("add", "Jenkinsfile")
        project.git("commit", "--quiet", "--allow-empty", "--no-gpg-sign", "--no-verify", "--message=Build")
        job = find_job(self._connection, load(project.root / "ci.yaml"), None)
        build = job.wait_for_start(job.start({}), lambda note: None)
        start = time.perf_counter()
        while (state := build.state()).building:
            time.sleep(0.5)
        seconds = time.perf_counter() - start
        console = self._connection.read_bytes(f"{build.path}consoleText").decode()
        harness.require(state.result == "SUCCESS", f"the build ended as {state.result}:\n{console[-2000:]}")
        return FinishedBuild(seconds, console)


def generated(project: harness.Project) -> str:
    return render_jenkinsfile(load(project.root / "ci.yaml"))


def many_at_once(controller: Controller, rounds: int) -> bool:
    stages = {"cell": {"matrix": {"N": list(range(STAGES_AT_ONCE))}, "run": "echo passed"}}
    project = controller.project("at-once", stages)
    by_hand = BY_HAND.replace("LABEL", literal(controller.label)).replace("COUNT", str(STAGES_AT_ONCE))
    all_met = True
    for number in range(1, rounds + 1):
        hand_written = controller.build(project, by_hand)
        ours = controller.build(project, generated(project))
        harness.require(ours.console.count("--- passed") == STAGES_AT_ONCE, "not every stage ran exactly once")
        name = f"{STAGES_AT_ONCE} stages at once, round {number}"
        all_met &= harness.ratio(name, ours.seconds, "a pipeline written by hand", hand_written.seconds, 3)
    return all_met


def long_chain(controller: Controller) -> bool:
    stages: dict[str, object] = {"s0": {"run": "true"}}
    for number in range(1, CHAIN_LENGTH):
        stages[f"s{number}"] = {"needs": f"s{number - 1}", "run": "true"}
    project = controller.project("chain", stages)
    build = controller.build(project, generated(project))
    passed = build.console.count("--- passed")
    return harness.verdict(passed == CHAIN_LENGTH, f"a chain of stages: {passed} passed in {build.seconds:.0f} s")


def long_wait(controller: Controller) -> bool:
    """Count the flow nodes of a wait, in a Jenkinsfile whose pauses take milliseconds in place of seconds."""
    stages = {
        "lint": {"run": "true"},
        "build": {"run": "true"},
        "test": {"matrix": {"N": list(range(WAITING_STAGES))}, "needs": "build", "run": "true"},
    }
    project = controller.project("wait", stages)

    def flow_nodes_after(seconds: int) -> int:
        jenkinsfile = generated(project)
        replacements = {
            "while (run.ended.get(id) == null": f"while ((waitedSeconds < {seconds} || run.ended.get(id) == null)",
            "sleep(time: pauseSeconds, unit: 'SECONDS')": "sleep(time: pauseSeconds, unit: 'MILLISECONDS')",
        }
        for old, new in replacements.items():
            harness.require(jenkinsfile.count(old) == 1, f"the Jenkinsfile no longer has: {old}")
            jenkinsfile = jenkinsfile.replace(old, new)
        build = controller.build(project, jenkinsfile)
        return build.flow_nodes if seconds else build.flow_nodes - build.console.count("[Pipeline] sleep")

    added = flow_nodes_after(FOUR_HOURS) - flow_nodes_after(0)
    text = f"{WAITING_STAGES} stages that wait four hours: {added:,} flow nodes more (limit {MOST_FLOW_NODES:,})"
    return harness.verdict(0 < added < MOST_FLOW_NODES, text)


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--label", default="", help="of the agents to use (default: any)")
    parser.add_argument("--rounds", type=int, default=2, help="each one counts (default: %(default)s)")
    arguments = parser.parse_args()
    with harness.scratch() as scratch:
        scratch.chmod(0o755)
        controller = Controller(scratch, arguments.label)
        try:
            verdicts = [many_at_once(controller, arguments.rounds), long_chain(controller), long_wait(controller)]
        finally:
            controller.close()
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    raise SystemExit(main())
