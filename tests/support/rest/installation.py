"""What an administrator has set up on the fake Jenkins: plugins, agents, clouds and credentials."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from tests.support.rest.replies import Reply, as_json, error

TAG_PLUGIN = "basic-branch-build-strategies"
PLUGINS = (
    "workflow-job",
    "workflow-cps",
    "workflow-basic-steps",
    "workflow-durable-task-step",
    "workflow-scm-step",
    "workflow-multibranch",
    "pipeline-stage-step",
    "pipeline-model-definition",
    "pipeline-build-step",
    "git",
    "junit",
    "credentials-binding",
    "pipeline-graph-view",
    TAG_PLUGIN,
)
# Each kind of binding takes these types of credential.
_BINDINGS = {
    "StringBinding": ["Secret text"],
    "FileBinding": ["Secret file"],
    "UsernamePasswordMultiBinding": ["Username with password", "GitHub App"],
    "SSHUserPrivateKeyBinding": ["SSH Username with private key"],
}


@dataclass
class Plugin:
    active: bool = True
    enabled: bool = True


@dataclass
class Agent:
    labels: str = ""
    executors: int = 1
    offline: bool = False


@dataclass
class Credential:
    id: str
    type_name: str
    folder: tuple = ()
    # Such a credential is listed in its store, but no job can use it.
    system_scope: bool = False

    def is_usable_in(self, job_names):
        is_in_its_folder = job_names[: len(self.folder)] == self.folder
        return is_in_its_folder and not self.system_scope


class Installation:
    def __init__(self):
        self.plugins = {name: Plugin() for name in PLUGINS}
        self.agents = {"": Agent("built-in", executors=0), "agent-1": Agent("linux")}
        # Each cloud is the text of its labels.
        self.clouds = []
        self.credentials = []
        self.permissions = {"Overall/Administer", "Credentials/View", "Job/Configure"}

    def answer(self, request, names, parts, is_folder):
        """Return the reply to a GET under the item `names`, or None if the page is none of these."""
        match bool(names), parts:
            case False, ["pluginManager", "api", "json"]:
                return self._plugins(request)
            case False, ["descriptor", name, "help"] if name.endswith(".TagBuildStrategyImpl"):
                return self._tag_strategy_help()
            case False, ["computer", "api", "json"]:
                return self._computers(request)
            case False, ["label", expression, "api", "json"]:
                return self._label(request, unquote(expression))
            case _, ["credentials", "api", "json"] if is_folder:
                return self._store(request, names)
            case True, ["descriptorByName", binding, "fillCredentialsIdItems"] if self.runs("credentials-binding"):
                return self._credentials_menu(request, names, binding.rpartition(".")[2])
        return None

    def runs(self, plugin):
        return plugin in self.plugins and self.plugins[plugin].active

    def _tag_strategy_help(self):
        if not self.runs(TAG_PLUGIN):
            return error(404)
        return Reply(body=b"<div>Builds tags.</div>")

    def _plugins(self, request):
        if "Overall/Administer" not in self.permissions:
            return error(403, "maintainer is missing the Overall/Administer permission")
        plugins = [{"shortName": name, **vars(plugin)} for name, plugin in self.plugins.items()]
        return as_json(request, {"plugins": plugins})

    def _computers(self, request):
        computers = []
        for name, agent in self.agents.items():
            computers.append({"displayName": name or "Built-In Node", "offline": agent.offline})
        return as_json(request, {"computer": computers})

    def _label(self, request, expression):
        # Tomcat refuses a path with a backslash.
        if "\\" in expression:
            return error(400)
        nodes = []
        for name, agent in self.agents.items():
            if _matches(expression, f"{name} {agent.labels}"):
                nodes.append({"nodeName": name, "numExecutors": agent.executors})
        clouds = [{"_class": "FakeCloud"} for labels in self.clouds if _matches(expression, labels)]
        return as_json(request, {"nodes": nodes, "clouds": clouds})

    def _store(self, request, folder):
        if "Credentials/View" not in self.permissions:
            return as_json(request, {"stores": {}})
        listing = []
        for credential in self.credentials:
            if credential.folder == folder:
                listing.append({"id": credential.id, "typeName": credential.type_name})
        store_name = "folder" if folder else "system"
        store = {"domains": {"_": {"credentials": listing}}}
        return as_json(request, {"stores": {store_name: store}}, maps=("system", "folder", "_"))

    def _credentials_menu(self, request, names, binding):
        """Return the credentials that a job's configuration page offers for a kind of binding."""
        if "Job/Configure" not in self.permissions:
            return as_json(request, {"values": []})
        entries = []
        for credential in self.credentials:
            if credential.is_usable_in(names) and credential.type_name in _BINDINGS[binding]:
                entries.append({"name": credential.id, "selected": False, "value": credential.id})
        return as_json(request, {"values": entries})


def _matches(expression, labels):
    """Return whether the labels satisfy an expression of `||`, `&&` and `!`, without parentheses or quotes."""
    assert not re.search(r'[()"<>]', expression), expression

    def holds(term):
        if term.startswith("!"):
            return term.removeprefix("!") not in labels.split()
        return term in labels.split()

    alternatives = expression.replace(" ", "").split("||")
    return any(all(map(holds, alternative.split("&&"))) for alternative in alternatives)
