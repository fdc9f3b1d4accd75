"""A job that a build may start, such as `jenkins.on_fault`. It does nothing but remember its parameter."""

from xml.etree import ElementTree

from tests.support.controller.api import item_path, poll
from tests.support.controller.settings import MARK

_DEFINITION = f"""<flow-definition>
  <description>{MARK}</description>
  <properties><hudson.model.ParametersDefinitionProperty><parameterDefinitions>
    <hudson.model.StringParameterDefinition><name>NODE</name></hudson.model.StringParameterDefinition>
  </parameterDefinitions></hudson.model.ParametersDefinitionProperty></properties>
  <definition class="org.jenkinsci.plugins.workflow.cps.CpsFlowDefinition">
    <script>echo(params.NODE)</script><sandbox>true</sandbox>
  </definition>
  <quietPeriod>0</quietPeriod>
</flow-definition>"""


class OtherJob:
    """It is outside the scenario's folder, since the scenario's configuration names it by its whole path."""

    def __init__(self, api, name):
        self._api = api
        self._name = name
        self._path = item_path(name)

    def create(self):
        self._api.remove_leftover(self._path)
        self._api.post_xml("createItem", ElementTree.fromstring(_DEFINITION), name=self._name)

    def remove(self):
        self._api.post(f"{self._path}doDelete")

    def started_by(self, job_name, number):
        """Return this job's name and parameters once for each time that the given build started it."""
        poll(lambda: not self._api.read(self._path, "inQueue")["inQueue"], f"{self._name} to leave the queue")
        tree = "builds[actions[parameters[name,value],causes[upstreamProject,upstreamBuild]]]"
        starts = []
        for build in reversed(self._api.read(self._path, tree)["builds"]):
            parameters = {each["name"]: each["value"] for each in _listed(build, "parameters")}
            for cause in _listed(build, "causes"):
                if (cause.get("upstreamProject"), cause.get("upstreamBuild")) == (job_name, number):
                    starts.append((self._name, parameters))
        return starts


def _listed(build, key):
    return [entry for action in build["actions"] for entry in action.get(key, ())]
