"""A scenario's job, defined as `ci-lib jenkins sync` defines it."""

import os
import re
from unittest import mock
from urllib.parse import quote
from xml.etree import ElementTree

import ci_lib
from ci_lib.jenkins.client import sync
from ci_lib.jenkins.client.connection import Connection
from tests.support.controller.api import item_path, poll
from tests.support.controller.builds import Running
from tests.support.controller.settings import LOGIN

_NO_AUTOMATIC_BUILDS = """<strategy class="jenkins.branch.DefaultBranchPropertyStrategy">
  <properties class="java.util.Arrays$ArrayList">
    <a class="jenkins.branch.BranchProperty-array"><jenkins.branch.NoTriggerBranchProperty/></a>
  </properties>
</strategy>"""


class Job:
    def __init__(self, jenkins, name, multibranch):
        self.jenkins = jenkins
        self.name = name
        self.multibranch = multibranch
        self.workspaces = {}
        self._api = jenkins.api
        self._path = item_path(jenkins.folder, name)
        self._started = []

    def create(self, repository, url, script_path):
        definition = self._definition_by_sync(url, repository / script_path)
        # A scan would build each new branch, and a scenario starts every build itself.
        for source in definition.findall("sources/data/*"):
            source.append(ElementTree.fromstring(_NO_AUTOMATIC_BUILDS))
        self._api.post_xml(f"{item_path(self.jenkins.folder)}createItem", definition, name=self.name)

    def build(self, *arguments, **options):
        return self.start(*arguments, **options).wait()

    def start(self, branch="main", tag=None, parameters=None, cause="user", timeout=600):
        """Start a build as a user does, or with the `cause` "push".

        The default timeout outlasts Jenkins' 5 minutes of waiting for a lost agent.
        """
        names = [self.jenkins.folder, self.name]
        if self.multibranch:
            names.append(self._discover(tag or branch))
        if cause == "push":
            ticket = self._api.run_script("push", job="/".join(names))["ticket"]
        else:
            ticket = self._enqueue(item_path(*names), parameters or {})
        started = poll(lambda: self._api.read(ticket, "executable[number]").get("executable"), "the build to start")
        running = Running(self, names, started["number"], timeout)
        self._started.append(running)
        return running

    def kill_builds(self):
        for running in self._started:
            running.kill()

    def _definition_by_sync(self, url, jenkinsfile):
        """Ask `sync` what it would create if the scenario's configuration named this job and its repository."""
        pipeline = ci_lib.load(jenkinsfile.with_name("ci.yaml"))
        settings = pipeline.jenkins.model_copy(update={"job": f"{self.jenkins.folder}/{self.name}", "repository": url})
        pipeline = pipeline.model_copy(update={"jenkins": settings})
        with mock.patch.dict(os.environ, LOGIN):
            connection = Connection.configured()
        published = jenkinsfile.read_bytes()
        # Or `sync` would call the Jenkinsfile stale.
        jenkinsfile.write_text(ci_lib.render_jenkinsfile(pipeline))
        change = sync.prepare(connection, pipeline, jenkinsfile, print, plain=not self.multibranch)
        jenkinsfile.write_bytes(published)
        return ElementTree.fromstring(change.after)

    def _discover(self, ref):
        """Return the name of the job that builds a branch or a tag, after a scan if it has none yet."""
        name = quote(ref, safe="")

        def exists():
            return self._api.read(self._path + item_path(name), "name")

        if not exists():
            self._api.post(f"{self._path}build", delay="0sec")
            poll(exists, f"the scan to make a job for {ref}", 60)
        return name

    def _enqueue(self, path, parameters):
        """Return the path of the build's item in the queue."""
        properties = self._api.read(path, "property[parameterDefinitions[name]]")["property"]
        is_parameterized = any(each.get("parameterDefinitions") for each in properties)
        if parameters and not is_parameterized:
            raise ValueError("the job is not parameterized until a build of this branch has run `properties`")
        endpoint = "buildWithParameters" if is_parameterized else "build"
        response = self._api.post(path + endpoint, parameters, delay="0sec")
        return re.search(r"queue/item/[0-9]+/", response.headers["Location"])[0]
