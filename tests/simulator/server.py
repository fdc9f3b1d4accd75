"""The server's lasting state: agents, credentials, jobs, and what each job remembers between builds."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from tests.simulator import scm
from tests.simulator.builds import Running

URL = "https://jenkins.invalid/"
# A cause is the name of Jenkins' class for it, and its description.
CAUSES = {
    "user": ("hudson.model.Cause$UserIdCause", "Started by user tester"),
    "timer": ("hudson.triggers.TimerTrigger$TimerTriggerCause", "Started by timer"),
    "push": ("hudson.triggers.SCMTrigger$SCMTriggerCause", "Started by an SCM change"),
    "comment": ("org.jenkinsci.plugins.pipeline.github.trigger.IssueCommentCause", "tester commented"),
}
BRANCH_EVENT = ("jenkins.branch.BranchEventCause", "Branch event")
PARAMETERIZED_TIMER = (
    "org.jenkinsci.plugins.parameterizedscheduler.ParameterizedTimerTriggerCause",
    "Started by timer with parameters",
)


@dataclass(frozen=True)
class Agent:
    """An agent. Its first `fail_checkouts` checkouts fail."""

    name: str
    labels: Sequence[str] = ()
    executors: int = 1
    env: Mapping[str, str] = field(default_factory=dict)
    fail_checkouts: int = 0


class Jenkins:
    """The simulated controller, which keeps its jobs and its agents' workspaces under `root`.

    With a `seed`, the branches of a `parallel` take their turns in a random order.
    `sleep_speedup` shortens `sleep` and the wait for a lost agent; `silence_speedup`, a timeout on activity.
    `missing_steps` are those of plugins that the server lacks.
    """

    def __init__(
        self,
        root,
        agents=(),
        env=None,
        credentials=None,
        other_jobs=(),
        sleep_speedup=100,
        silence_speedup=1,
        seed=None,
        missing_steps=("hideFromView",),
    ):
        self.root = Path(root).resolve()
        self.agents = list(agents)
        self.env = dict(os.environ if env is None else env)
        self.credentials = dict(credentials or {})
        self.other_jobs = list(other_jobs)
        self.sleep_speedup = sleep_speedup
        self.silence_speedup = silence_speedup
        self.seed = seed
        self.missing_steps = list(missing_steps)

    def job(self, name, repository=None, multibranch=True, script_path="Jenkinsfile", script=None):
        """Return a job that builds a repository's Jenkinsfile, or else a plain job that runs the text `script`."""
        if (repository is None) == (script is None):
            raise ValueError("a job needs either a repository or a script")
        if repository is None:
            multibranch = False
        else:
            repository = Path(repository).resolve()
        return Job(self, name, repository, multibranch, script_path, script)

    def workspace(self, agent_name, job):
        """Return the folder in which an agent builds a job, given as a Job or by its name."""
        job_name = job if isinstance(job, str) else job.name
        return self.root / "agents" / agent_name / "workspace" / job_name

    def describe(self, job):
        """Return the part of a build's request that the server decides."""
        agents = [self._describe_agent(agent, job) for agent in self.agents]
        credentials = {name: _describe_credential(secret) for name, secret in self.credentials.items()}
        return {
            "agents": agents,
            "env": _texts(self.env),
            "git_env": scm.GIT_ENV,
            "credentials": credentials,
            "other_jobs": self.other_jobs,
            "sleep_speedup": self.sleep_speedup,
            "silence_speedup": self.silence_speedup,
            "seed": self.seed,
            "missing_steps": self.missing_steps,
        }

    def _describe_agent(self, agent, job):
        return {
            **vars(agent),
            "labels": list(agent.labels),
            "env": _texts(agent.env),
            "workspace": str(self.workspace(agent.name, job)),
        }


def _describe_credential(secret):
    if isinstance(secret, str):
        return {"kind": "text", "text": secret}
    return secret


def _no_properties():
    return {"parameters": {}, "triggers": [], "discarder": None, "options": {}}


@dataclass
class History:
    """A job's memory. Each branch, tag and pull request of a multibranch job has its own."""

    builds: int = 0
    successful_commit: str | None = None
    variables: dict | None = None
    properties: dict = field(default_factory=_no_properties)

    def remember(self, report):
        self.properties = report["job_properties"]
        self.variables = report["variables"]
        if report["result"] == "SUCCESS" and report["commit"]:
            self.successful_commit = report["commit"]

    def parameter_values(self, submitted):
        """Return each parameter's value. Like Jenkins, this drops the values of those that the job does not define."""
        definitions = self.properties["parameters"]
        if submitted and not definitions:
            raise ValueError("the job is not parameterized until a build of this branch has run `properties`")
        values = {}
        for name, definition in definitions.items():
            value = submitted.get(name, definition["default"])
            values[name] = _typed_value(name, definition, value)
        return values


@dataclass
class Job:
    jenkins: Jenkins
    name: str
    repository: Path | None
    multibranch: bool
    script_path: str
    script: str | None
    histories: dict[str, History] = field(default_factory=lambda: defaultdict(History), repr=False)

    def build(self, *arguments, **options):
        """Run a build to its end, and return it. The arguments are those of `start`."""
        return self.start(*arguments, **options).wait()

    def start(
        self, branch="main", pull_request=None, tag=None, parameters=None, cause="user", timeout=300, comment=None
    ):
        """Start a build, and return it while it runs. `cause` is a key of CAUSES."""
        source = self._source(branch, pull_request, tag)
        history = self.histories[source.name]
        values = history.parameter_values(parameters or {})
        history.builds += 1
        path = [self.name]
        if source.name:
            path.append(quote(source.name, safe=""))
        folder = self.jenkins.root.joinpath("jobs", *path, str(history.builds))
        folder.mkdir(parents=True)
        (folder / "Jenkinsfile").write_bytes(source.jenkinsfile)
        variables = _build_variables(path, history.builds) | source.variables
        if comment:
            variables["GITHUB_COMMENT"] = comment
        checkout = None
        if source.checkout:
            checkout = {**source.checkout, "previous_successful_commit": history.successful_commit}
        request = {
            **self.jenkins.describe(self),
            "number": history.builds,
            "variables": variables,
            "parameters": values,
            "job_properties": history.properties,
            "previous_variables": history.variables,
            "causes": [self._cause(cause, parameters)],
            "scm": checkout,
        }
        return Running(folder, request, history.remember, timeout)

    def _source(self, branch, pull_request, tag):
        if (pull_request or tag) and not self.multibranch:
            raise ValueError("only a multibranch job builds pull requests and tags")
        if self.script is not None:
            return scm.Source("", {}, None, self.script.encode())
        if pull_request:
            return scm.pull_request(self.repository, self.script_path, pull_request)
        if tag:
            return scm.tag(self.repository, self.script_path, tag)
        if self.multibranch:
            return scm.branch(self.repository, self.script_path, branch)
        return scm.plain_branch(self.repository, self.script_path, branch)

    def _cause(self, cause, parameters):
        kind, description = CAUSES[cause]
        if cause == "push" and self.multibranch:
            kind, description = BRANCH_EVENT
        if cause == "timer" and parameters:
            kind, description = PARAMETERIZED_TIMER
        return {"_class": kind, "shortDescription": description}


def _build_variables(path, number):
    job_url = URL + "".join(f"job/{quote(part)}/" for part in path)
    return {
        "CI": "true",
        "JENKINS_URL": URL,
        "JOB_NAME": "/".join(path),
        "JOB_BASE_NAME": path[-1],
        "JOB_URL": job_url,
        "BUILD_ID": str(number),
        "BUILD_NUMBER": str(number),
        "BUILD_TAG": f"jenkins-{'-'.join(path)}-{number}",
        "BUILD_URL": f"{job_url}{number}/",
    }


def _typed_value(name, definition, value):
    if definition["kind"] == "booleanParam":
        return str(value).lower() == "true"
    if definition["kind"] == "choice" and value not in definition["choices"]:
        raise ValueError(f"Illegal choice for parameter {name}: {value}")
    return str(value)


def _texts(variables):
    return {name: str(value) for name, value in variables.items()}
