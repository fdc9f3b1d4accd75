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
    name: str
    labels: Sequence[str] = ()
    executors: int = 1
    env: Mapping[str, str] = field(default_factory=dict)
    fail_checkouts: int = 0


class Jenkins:
    """With a `seed`, the branches of a `parallel` take their turns in a random order.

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
        if (repository is None) == (script is None):
            raise ValueError("a job needs either a repository or a script")
        repository = repository and Path(repository).resolve()
        return Job(self, name, repository, multibranch and script is None, script_path, script)

    def workspace(self, agent_name, job):
        return self.root / "agents" / agent_name / "workspace" / (job if isinstance(job, str) else job.name)

    def describe(self, job):
        """The part of a build's request that the server decides."""
        agents = [
            {
                **vars(agent),
                "labels": list(agent.labels),
                "env": _texts(agent.env),
                "workspace": str(self.workspace(agent.name, job)),
            }
            for agent in self.agents
        ]
        credentials = {
            name: {"kind": "text", "text": secret} if isinstance(secret, str) else secret
            for name, secret in self.credentials.items()
        }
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


@dataclass
class History:
    """A job's memory. Each branch, tag and pull request of a multibranch job has its own."""

    builds: int = 0
    successful_commit: str | None = None
    variables: dict | None = None
    properties: dict = field(
        default_factory=lambda: {"parameters": {}, "triggers": [], "discarder": None, "options": {}}
    )

    def remember(self, report):
        self.properties = report["job_properties"]
        self.variables = report["variables"]
        if report["result"] == "SUCCESS" and report["commit"]:
            self.successful_commit = report["commit"]

    def parameter_values(self, given):
        """Like Jenkins, this drops the values of parameters that the job does not define."""
        defined = self.properties["parameters"]
        if given and not defined:
            raise ValueError("the job is not parameterized until a build of this branch has run `properties`")
        return {name: _value(name, it, given.get(name, it["default"])) for name, it in defined.items()}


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
        return self.start(*arguments, **options).wait()

    def start(
        self, branch="main", pull_request=None, tag=None, parameters=None, cause="user", timeout=300, comment=None
    ):
        source = self._source(branch, pull_request, tag)
        history = self.histories[source.name]
        values = history.parameter_values(parameters or {})
        history.builds += 1
        path = [self.name, quote(source.name, safe="")] if source.name else [self.name]
        folder = self.jenkins.root.joinpath("jobs", *path, str(history.builds))
        folder.mkdir(parents=True)
        (folder / "Jenkinsfile").write_bytes(source.jenkinsfile)
        previous = {"previous_successful_commit": history.successful_commit}
        request = {
            **self.jenkins.describe(self),
            "number": history.builds,
            "variables": {
                **_build_variables(path, history.builds),
                **source.variables,
                **({"GITHUB_COMMENT": comment} if comment else {}),
            },
            "parameters": values,
            "job_properties": history.properties,
            "previous_variables": history.variables,
            "causes": [self._cause(cause, parameters)],
            "scm": source.checkout and {**source.checkout, **previous},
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
        of_branch = scm.branch if self.multibranch else scm.plain_branch
        return of_branch(self.repository, self.script_path, branch)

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


def _value(name, definition, given):
    if definition["kind"] == "booleanParam":
        return str(given).lower() == "true"
    if definition["kind"] == "choice" and given not in definition["choices"]:
        raise ValueError(f"Illegal choice for parameter {name}: {given}")
    return str(given)


def _texts(variables):
    return {name: str(value) for name, value in variables.items()}
