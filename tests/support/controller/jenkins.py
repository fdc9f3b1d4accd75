"""A scenario's share of the controller: a folder with its credentials and jobs, and agents on this machine."""

import fcntl
import hashlib
import os
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.controller.agents import InboundAgent
from tests.support.controller.api import Api, element, item_path, poll
from tests.support.controller.credentials import add_credential
from tests.support.controller.git_server import serve_repositories
from tests.support.controller.jobs import Job
from tests.support.controller.other_jobs import OtherJob
from tests.support.controller.settings import LOGIN, MARK, RESTART_COMMAND

_FOLDER = "com.cloudbees.hudson.plugins.folder.Folder"


@contextmanager
def open_jenkins(root, agents=(), *, downloads, env=None, credentials=None, other_jobs=(), seed=None):
    """Give a `Jenkins` for the simulator's arguments, and remove all that it made afterwards.

    `downloads` is a folder for the agents' program files, which tests may share. `seed` is ignored: a real controller
    interleaves branches as it likes.
    """
    api = Api(LOGIN)
    with _one_scenario_at_a_time(api), ExitStack() as cleanup:
        jenkins = Jenkins(api, Path(root).resolve(), cleanup)
        jenkins.add_agents(agents, os.environ if env is None else env, downloads)
        jenkins.add_folder(credentials or {})
        for name in other_jobs:
            jenkins.add_other_job(name)
        yield jenkins


@contextmanager
def _one_scenario_at_a_time(api):
    """Agents keep the names that their scenario gives them, and a controller has each name only once."""
    controller = hashlib.sha256(api.url.encode()).hexdigest()[:16]
    with open(Path(tempfile.gettempdir()) / f"ci-lib-scenarios-{os.getuid()}-{controller}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Jenkins:
    def __init__(self, api, root, cleanup):
        self.api = api
        self.root = root
        self.folder = f"ci-lib-scenario-{uuid.uuid4().hex[:8]}"
        self.inbound_agents = {}
        self.other_jobs = []
        self._cleanup = cleanup

    def add_agents(self, agents, env, downloads):
        for number, agent in enumerate(agents):
            # The folder is not named after the agent, whose name may be one that a path should not have.
            folder = self.root / "agents" / str(number)
            self.inbound_agents[agent.name] = InboundAgent(self.api, agent, folder, env, downloads)
        self._reserve_agents()
        self._cleanup.callback(self.api.run_script, "dispatch", agents=[])
        for inbound in self.inbound_agents.values():
            inbound.create()
            self._cleanup.callback(inbound.remove)
            inbound.launch()
        self._wait_for_agents()

    def add_folder(self, credentials):
        path = item_path(self.folder)
        self.api.post_xml("createItem", element(_FOLDER, description=MARK), name=self.folder)
        self._cleanup.callback(self.api.post, f"{path}doDelete")
        for name, secret in credentials.items():
            add_credential(self.api, path, name, secret)

    def add_other_job(self, name):
        job = OtherJob(self.api, name)
        job.create()
        self._cleanup.callback(job.remove)
        self.other_jobs.append(job)

    def job(self, name, repository, multibranch=True, script_path="Jenkinsfile"):
        server = self._cleanup.enter_context(serve_repositories(repository.parent, self.root / f"{name}-git.log"))
        job = Job(self, name, multibranch)
        job.create(repository, server + repository.name, script_path)
        self._cleanup.callback(job.kill_builds)
        return job

    def workspace(self, agent_name, job):
        """Return the workspace that the job used last on this agent."""
        return job.workspaces[agent_name]

    def restart(self, signal_name):
        """Stop the controller with a signal such as TERM, and return once it and the agents are back."""
        subprocess.run(RESTART_COMMAND, shell=True, check=True, env={**os.environ, "SIGNAL": signal_name})
        poll(self.api.is_up, "the controller to start", 600)
        self._reserve_agents()  # The rule lives only in the controller's memory.
        self._wait_for_agents()

    def _reserve_agents(self):
        self.api.run_script("dispatch", folder=self.folder, agents=list(self.inbound_agents))

    def _wait_for_agents(self):
        for inbound in self.inbound_agents.values():
            inbound.wait_until_online()
