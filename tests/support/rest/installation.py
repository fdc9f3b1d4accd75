"""What an administrator has set up on the fake Jenkins: plugins, agents, clouds and credentials."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from tests.support.rest.replies import Reply, as_json, error

TAG_PLUGIN = "basic-branch-build-strategies"
PLUGINS = (
    *("workflow-job", "workflow-cps", "workflow-basic-steps", "workflow-durable-task-step", "workflow-scm-step"),
    *("workflow-multibranch", "pipeline-stage-step", "pipeline-model-definition", "pipeline-build-step"),
    *("git", "junit", "credentials-binding", "pipeline-graph-view", TAG_PLUGIN),
)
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
    system_scope: bool = False  # listed in its store, but no job can use it


class Installation:
    def __init__(self):
        self.plugins = {name: Plugin() for name in PLUGINS}
        self.agents = {"": Agent("built-in", executors=0), "agent-1": Agent("linux")}
        self.clouds = []  # the labels of each
        self.credentials = []
        self.permissions = {"Overall/Administer", "Credentials/View", "Job/Configure"}

    def answer(self, request, names, parts, is_folder):
        """Return the reply to a GET under the item `names`, or None if the page is none of these."""
        match bool(names), parts:
            case False, ["pluginManager", "api", "json"]:
                return self._plugins(request)
            case False, ["descriptor", name, "help"] if name.endswith(".TagBuildStrategyImpl"):
                return Reply(body=b"<div>Builds tags.</div>") if self.runs(TAG_PLUGIN) else error(404)
            case False, ["computer", "api", "json"]:
                return self._computers(request)
            case False, ["label", expression, "api", "json"]:
                return self._label(request, unquote(expression))
            case _, ["credentials", "api", "json"] if is_folder:
                return self._store(request, names)
            case True, ["descriptorByName", binding, "fillCredentialsIdItems"] if self.runs("credentials-binding"):
                return self._menu(request, names, binding.rpartition(".")[2])
        return None

    def runs(self, plugin):
        return plugin in self.plugins and self.plugins[plugin].active

    def _plugins(self, request):
        if "Overall/Administer" not in self.permissions:
            return error(403, "maintainer is missing the Overall/Administer permission")
        plugins = [{"shortName": name, **vars(plugin)} for name, plugin in self.plugins.items()]
        return as_json(request, {"plugins": plugins})

    def _computers(self, request):
        computers = [
            {"displayName": name or "Built-In Node", "offline": agent.offline} for name, agent in self.agents.items()
        ]
        return as_json(request, {"computer": computers})

    def _label(self, request, expression):
        if "\\" in expression:  # as Tomcat does
            return error(400)
        nodes = [
            {"nodeName": name, "numExecutors": agent.executors}
            for name, agent in self.agents.items()
            if _matches(expression, f"{name} {agent.labels}")
        ]
        clouds = [{"_class": "FakeCloud"} for labels in self.clouds if _matches(expression, labels)]
        return as_json(request, {"nodes": nodes, "clouds": clouds})

    def _store(self, request, folder):
        if "Credentials/View" not in self.permissions:
            return as_json(request, {"stores": {}})
        listed = [{"id": each.id, "typeName": each.type_name} for each in self.credentials if each.folder == folder]
        store = {"domains": {"_": {"credentials": listed}}}
        return as_json(request, {"stores": {"folder" if folder else "system": store}}, maps=("system", "folder", "_"))

    def _menu(self, request, names, binding):
        usable = [each for each in self.credentials if names[: len(each.folder)] == each.folder]
        offered = [each.id for each in usable if each.type_name in _BINDINGS[binding] and not each.system_scope]
        if "Job/Configure" not in self.permissions:
            offered = []
        return as_json(request, {"values": [{"name": id_, "selected": False, "value": id_} for id_ in offered]})


def _matches(expression, labels):
    """The fake knows `||`, `&&` and `!`, without parentheses or quotes."""
    assert not re.search(r'[()"<>]', expression), expression

    def holds(term):
        return (term.removeprefix("!") in labels.split()) != term.startswith("!")

    alternatives = expression.replace(" ", "").split("||")
    return any(all(map(holds, alternative.split("&&"))) for alternative in alternatives)
