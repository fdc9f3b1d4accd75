"""What ci-lib sets in a job's configuration. Everything else there is the administrator's."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element, SubElement

from ci_lib.config.fields import as_text
from ci_lib.config.model import Parameter, Pipeline
from ci_lib.config.services import address_of
from ci_lib.errors import BadAddress, UsageError
from ci_lib.jenkins.client.config_xml import child, parse, put
from ci_lib.system.git import Repository

MULTIBRANCH = "org.jenkinsci.plugins.workflow.multibranch.WorkflowMultiBranchProject"
PLAIN = "flow-definition"

# With another id, Jenkins would take every branch for a new one.
_SOURCE_ID = "ci-lib"
_GIT_SOURCE = "jenkins.plugins.git.GitSCMSource"
_GIT_SCM = "hudson.plugins.git.GitSCM"
_FROM_SCM = "org.jenkinsci.plugins.workflow.cps.CpsScmFlowDefinition"
_FACTORY = "org.jenkinsci.plugins.workflow.multibranch.WorkflowBranchProjectFactory"
_OWNER = f'<owner class="{MULTIBRANCH}" reference="../.."/>'
_EMPTY = {
    MULTIBRANCH: f"""<{MULTIBRANCH}><properties/>
        <orphanedItemStrategy class="com.cloudbees.hudson.plugins.folder.computed.DefaultOrphanedItemStrategy">
          <pruneDeadBranches>true</pruneDeadBranches><daysToKeep>-1</daysToKeep><numToKeep>-1</numToKeep>
        </orphanedItemStrategy>
        <triggers/>
        <sources class="jenkins.branch.MultiBranchProject$BranchSourceList"><data/>{_OWNER}</sources>
        <factory class="{_FACTORY}">{_OWNER}</factory>
        </{MULTIBRANCH}>""",
    PLAIN: f"""<{PLAIN}><properties/>
        <definition class="{_FROM_SCM}">
          <scm class="{_GIT_SCM}"><configVersion>2</configVersion><userRemoteConfigs/><branches/><extensions/></scm>
          <scriptPath/><lightweight>true</lightweight>
        </definition>
        <disabled>false</disabled>
        </{PLAIN}>""",
}


def empty(kind: str) -> Element:
    return parse(_EMPTY[kind])


def update(job: Element, pipeline: Pipeline, script: str, note: Callable[[str], None]) -> None:
    """Set the job's script, its repository and, in a plain job, its parameters."""
    if job.tag == MULTIBRANCH:
        _update_sources(job, pipeline, note)
        _update_script_path(job.find("factory"), _FACTORY, script)
        return
    _update_script_path(job.find("definition"), _FROM_SCM, script)
    _update_scm(job, pipeline, note)
    for name, parameter in pipeline.job_parameters().items():
        definitions = child(job, "properties/hudson.model.ParametersDefinitionProperty/parameterDefinitions")
        _update_parameter(definitions, _parameter_definition(name, parameter))


def _update_script_path(script_source: Element | None, expected_class: str, script: str) -> None:
    if script_source is None or script_source.get("class") != expected_class:
        raise UsageError(
            "the job does not take its script from the repository, and sync would lose the one it has",
            hint="Change that on its Configure page, or set jenkins.job to a new name.",
        )
    put(script_source, "scriptPath", script)


def git_source(job: Element) -> Element | None:
    """Return the branch source of a multibranch job that sync may change, which must be plain Git."""
    sources = job.findall("sources/data/*/source")
    own = [source for source in sources if source.findtext("id") == _SOURCE_ID] or sources
    if len(own) == 1 and own[0].get("class") == _GIT_SOURCE:
        return own[0]
    return None


def git_scm(job: Element) -> Element | None:
    """Return the checkout of a plain job that sync may change, which must be of one Git repository."""
    scm = job.find("definition/scm")
    if scm is not None and scm.get("class") == _GIT_SCM and len(scm.findall("userRemoteConfigs/*")) <= 1:
        return scm
    return None


def source_remote(job: Element) -> str | None:
    source = git_source(job)
    return None if source is None else source.findtext("remote")


def origin_without_login(checkout: Repository) -> str | None:
    """Return the URL of the remote `origin` without the user's own token, which must not reach the server."""
    origin = checkout.try_run("config", "--get", "remote.origin.url")
    if not origin:
        return None
    return re.sub(r"(?i)^(https?://)[^/]*@", r"\1", origin)


def _update_sources(job: Element, pipeline: Pipeline, note: Callable[[str], None]) -> None:
    data = child(job, "sources/data")
    if not data.findall("*/source"):
        added = SubElement(SubElement(data, "jenkins.branch.BranchSource"), "source", {"class": _GIT_SOURCE})
        put(added, "id", _SOURCE_ID)
        # Without this trait, a scan finds no branch.
        child(added, "traits/jenkins.plugins.git.traits.BranchDiscoveryTrait")
    source = git_source(job)
    if source is not None:
        _update_remote(source, "remote", pipeline)
    elif pipeline.jenkins.repository or pipeline.jenkins.credentials:
        note("The job keeps its own branch sources, so jenkins.repository and jenkins.credentials do not apply.")


def _update_scm(job: Element, pipeline: Pipeline, note: Callable[[str], None]) -> None:
    scm = git_scm(job)
    if scm is not None:
        _update_remote(child(scm, "userRemoteConfigs/hudson.plugins.git.UserRemoteConfig"), "url", pipeline)
        if not scm.findall("branches/*"):
            put(scm, "branches/hudson.plugins.git.BranchSpec/name", f"*/{pipeline.main_branch}")
    elif pipeline.jenkins.repository or pipeline.jenkins.credentials:
        note("The job keeps its own repositories, so jenkins.repository and jenkins.credentials do not apply.")


def _update_remote(remote: Element, tag: str, pipeline: Pipeline) -> None:
    # `origin` only fills a gap: in another maintainer's clone it may be a fork.
    if pipeline.jenkins.repository or not remote.findtext(tag):
        put(remote, tag, _repository(pipeline))
    put(remote, "credentialsId", pipeline.jenkins.credentials)


def _repository(pipeline: Pipeline) -> str:
    if not pipeline.jenkins.repository:
        origin = origin_without_login(Repository(pipeline.origin.checkout))
        if not origin:
            raise UsageError("the checkout has no remote named origin. Set jenkins.repository.")
        return origin
    try:
        url = address_of(pipeline.jenkins.repository)
        password = urlsplit(url).password
    except (BadAddress, ValueError) as error:
        raise UsageError(f"jenkins.repository: {error}") from None
    if password:
        raise UsageError("jenkins.repository holds a password, which every log would show. Use jenkins.credentials.")
    return url


def _parameter_definition(name: str, parameter: Parameter) -> Element:
    """Return what the Jenkinsfile will set too. The first build starts before that is read."""
    default = parameter.default_value
    kind = "Text" if "\n" in str(default) else parameter.type.title()
    element = Element(f"hudson.model.{kind}ParameterDefinition")
    put(element, "name", name)
    put(element, "description", parameter.description or None)
    if parameter.type == "choice":
        choices = SubElement(element, "choices", {"class": "java.util.Arrays$ArrayList"})
        array = SubElement(choices, "a", {"class": "string-array"})
        # Jenkins takes the first choice for the default.
        for choice in dict.fromkeys([str(default), *parameter.choices]):
            SubElement(array, "string").text = choice
    else:
        put(element, "defaultValue", str(as_text(default)))
    return element


def _update_parameter(definitions: Element, new_definition: Element) -> None:
    for index, definition in enumerate(definitions):
        if definition.findtext("name") == new_definition.findtext("name"):
            if _comparable(definition) != _comparable(new_definition):
                definitions[index] = new_definition
            return
    definitions.append(new_definition)


def _comparable(definition: Element) -> list[str]:
    """Return what a definition means. Jenkins writes its XML again in its own way after each build."""
    description = definition.findtext("description") or ""
    default = definition.findtext("defaultValue") or ""
    choices = [choice.text or "" for choice in definition.iter("string")]
    return [definition.tag, description, default, *choices]
