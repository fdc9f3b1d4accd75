"""An inbound agent: a node on the controller, and the JVM on this machine that connects to it."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from urllib.parse import quote
from xml.etree import ElementTree

from tests.support.controller.api import poll
from tests.support.controller.settings import MARK
from tests.support.parts import require_program

JVM_OPTIONS = ("-Xmx192m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xshare:auto")


class InboundAgent:
    def __init__(self, api, agent, folder, env, downloads):
        if agent.fail_checkouts:
            raise ValueError("only the simulator can make a checkout fail")
        self._api = api
        self._agent = agent
        self._folder = folder
        self._downloads = downloads
        self._path = f"computer/{quote(agent.name, safe='')}/"
        self._processes = []
        # The locale decides how the JVM encodes file names and the variables of its children.
        variables = {**env, "LC_ALL": "C.UTF-8", **agent.env}
        self._env = {name: str(value) for name, value in variables.items()}

    def create(self):
        self._api.remove_leftover(self._path)
        self._folder.mkdir(parents=True)
        node = {
            "name": self._agent.name,
            "nodeDescription": MARK,
            "remoteFS": str(self._folder),
            "numExecutors": self._agent.executors,
            "labelString": " ".join(self._agent.labels),
            "mode": "NORMAL",
            "launcher": {"$class": "hudson.slaves.JNLPLauncher"},
            "retentionStrategy": {"$class": "hudson.slaves.RetentionStrategy$Always"},
            "nodeProperties": {"stapler-class-bag": "true"},
        }
        form = {"name": self._agent.name, "type": "hudson.slaves.DumbSlave", "json": json.dumps(node)}
        self._api.post("computer/doCreateItem", form)

    def launch(self):
        command = [require_program("java"), *JVM_OPTIONS, "-jar", self._agent_jar(), "-url", self._api.url]
        command += ["-name", self._agent.name, "-secret", self._secret(), "-jar-cache", self._downloads / "jars"]
        with (self._folder / "agent.log").open("ab") as log:
            # Its own process group lets `remove` end the steps that outlive the JVM.
            process = subprocess.Popen(
                command,
                cwd=self._folder,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._processes.append(process)

    def wait_until_online(self):
        poll(self._is_online, f"the agent to connect; see {self._folder / 'agent.log'}")

    def kill(self):
        """Kill only the JVM, as a crash does. The steps that it started live on."""
        # It is not reaped before `remove`, so that no other process can get its id.
        os.kill(self._processes[-1].pid, signal.SIGKILL)
        poll(lambda: not self._is_online(), "the controller to miss the agent")

    def remove(self):
        for process in self._processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            process.kill()
            process.wait()
        self._api.post(f"{self._path}doDelete")

    def _is_online(self):
        return not self._api.read(self._path, "offline")["offline"]

    def _secret(self):
        launch_file = ElementTree.fromstring(self._api.get(f"{self._path}jenkins-agent.jnlp").content)
        return launch_file.findtext("application-desc/argument")

    def _agent_jar(self):
        jar = self._downloads / "agent.jar"
        if not jar.exists():
            jar.write_bytes(self._api.get("jnlpJars/agent.jar").content)
        return jar
