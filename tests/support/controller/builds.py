"""A build on the controller while it runs, and what it leaves behind."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from tests.simulator.builds import Counts
from tests.support.controller.api import item_path, poll
from tests.support.controller.graph_view import GraphView
from tests.support.controller.properties import read_properties


@dataclass(frozen=True)
class Build:
    """The simulator's record of a build, without `events` and without the names of the files in a stash."""

    result: str
    number: int
    log: str = field(repr=False)
    artifacts: Path
    description: str | None
    stages: dict[str, str]
    nodes: list[tuple[str | None, str]]
    stashes: list[str]
    tests: Counts
    triggered: list[tuple[str, dict[str, object]]]
    credentials: list[tuple[str | None, str]]
    properties: dict[str, object]
    flow_nodes: int
    deepest_parallel: int
    # The simulator has none of these.
    url: str
    # Each test as Jenkins' API gives it, by its class and name.
    test_cases: dict[str, dict[str, object]]
    graph_view: GraphView


class Running:
    def __init__(self, job, names, number, timeout):
        """`names` are those of the folders and of the job that has the build, which may be a branch of `job`."""
        self.number = number
        self._job = job
        self._jenkins = job.jenkins
        self._api = job.jenkins.api
        self._names = names
        self._path = f"{item_path(*names)}{number}/"
        self._timeout = timeout

    @property
    def log(self):
        return self._api.get(f"{self._path}consoleText").content.decode(errors="replace")

    def wait_for(self, text, timeout=180):
        def is_printed():
            has_ended = self._has_ended()
            log = self.log
            if has_ended and text not in log:
                raise AssertionError(f"the build ended without printing {text!r}:\n{log}")
            return text in log

        self._poll(is_printed, f"{text!r} to be printed", timeout)

    def abort(self):
        self._api.post(f"{self._path}stop")

    def disconnect(self, agent_name):
        self._jenkins.inbound_agents[agent_name].kill()

    def reconnect(self, agent_name):
        agent = self._jenkins.inbound_agents[agent_name]
        agent.launch()
        agent.wait_until_online()

    def wait(self, timeout=None):
        self._poll(self._has_ended, "the build to end", timeout or self._timeout)
        # Jenkins writes the last line after it has stopped calling the build a running one.
        self._poll(lambda: "\nFinished: " in self.log, "the last line of the console", 60)
        return self._read_build()

    def kill(self):
        """End the build at once if it still runs, so that its job can be deleted."""
        if not self._has_ended():
            self._api.post(f"{self._path}kill")

    def _has_ended(self):
        return not self._api.read(self._path, "building")["building"]

    def _poll(self, condition, what, seconds):
        try:
            poll(condition, what, seconds)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.log}") from None

    def _read_build(self):
        job_name = "/".join(self._names)
        facts = self._api.read(self._path, "result,description,url,artifacts[relativePath]")
        flow = self._api.run_script("flow", job=job_name, number=self.number)
        self._job.workspaces.update({block["agent"]: Path(block["workspace"]) for block in flow["nodes"]})
        cases = self._test_cases()
        graph_view = GraphView(self._api, self._path)
        # The job is deleted after the test, so its console is kept beside its artifacts.
        folder = self._jenkins.root.joinpath("jobs", *self._names[1:], str(self.number))
        folder.mkdir(parents=True, exist_ok=True)
        log = self.log
        (folder / "console.log").write_text(log)
        return Build(
            result=facts["result"],
            number=self.number,
            log=log,
            artifacts=self._download(facts["artifacts"], folder / "archive"),
            description=facts["description"],
            stages=graph_view.stages(),
            nodes=[(block["stage"], block["agent"]) for block in flow["nodes"]],
            stashes=flow["stashes"],
            tests=_count(cases),
            triggered=[start for job in self._jenkins.other_jobs for start in job.started_by(job_name, self.number)],
            credentials=[tuple(binding) for binding in flow["credentials"]],
            properties=read_properties(self._api, item_path(*self._names)),
            flow_nodes=flow["flow_nodes"],
            deepest_parallel=flow["deepest_parallel"],
            url=facts["url"],
            test_cases={f"{case['className']}.{case['name']}": case for case in cases},
            graph_view=graph_view,
        )

    def _download(self, artifacts, folder):
        folder.mkdir(exist_ok=True)
        for artifact in artifacts:
            name = artifact["relativePath"]
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(self._api.get(f"{self._path}artifact/{quote(name)}").content)
        return folder

    def _test_cases(self):
        fields = "className,name,status,age,errorDetails,errorStackTrace,skippedMessage,stdout"
        report = self._api.read(f"{self._path}testReport/", f"suites[cases[{fields}]]")
        if report is None:
            return []
        return [case for suite in report["suites"] for case in suite["cases"]]


def _count(cases):
    statuses = [case["status"] for case in cases]
    failed = statuses.count("FAILED") + statuses.count("REGRESSION")
    return Counts(total=len(cases), failed=failed, skipped=statuses.count("SKIPPED"))
