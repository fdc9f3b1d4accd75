import json

import pytest

from ci_lib import render_jenkinsfile
from tests.support.rest.installation import TAG_PLUGIN, Agent, Credential, Plugin
from tests.support.rest.state import FOLDER

TAKES_NODE = """<flow-definition><properties><hudson.model.ParametersDefinitionProperty><parameterDefinitions>
<hudson.model.StringParameterDefinition><name>NODE</name></hudson.model.StringParameterDefinition>
</parameterDefinitions></hudson.model.ParametersDefinitionProperty></properties></flow-definition>"""


@pytest.fixture
def server(fake_jenkins):
    return fake_jenkins.installation


@pytest.fixture
def examine(fake_jenkins, project, jenkins_command):
    """Configure one stage, run the doctor, and return what is not ok: from each name to its state and its text."""

    def run(stage=None, **keys):
        project.configure({"test": {"run": "true", **(stage or {})}}, **keys)
        status, output, _ = jenkins_command("doctor", "--json")
        report = json.loads(output)
        has_problem = any(each["state"] == "problem" for each in report["findings"])
        assert (status, report["ok"]) == (int(has_problem), not has_problem)
        assert all(each["remedy"] for each in report["findings"] if each["state"] in ("problem", "warning"))
        assert all(request.method == "GET" for request in fake_jenkins.requests)
        return {
            each["name"] or each["topic"]: f"{each['state']}: {each['detail']}. {each['remedy']}"
            for each in report["findings"]
            if each["state"] != "ok"
        }

    return run


def states(findings):
    return {name: text.partition(":")[0] for name, text in findings.items()}


def test_a_complete_server_has_no_finding(examine):
    assert examine() == {}


@pytest.mark.parametrize(
    ("keys", "plugins"),
    [
        ({}, []),
        ({"schedules": [{"cron": "H 2 * * *"}], "jenkins": {"credentials": "key"}}, []),
        (
            {"parameters": {"A": {"type": "string"}}, "schedules": [{"cron": "H 2 * * *", "parameters": {"A": "1"}}]},
            ["parameterized-scheduler"],
        ),
        ({"notify": {"webhook": "hook"}}, ["credentials-binding"]),
        ({"jenkins": {"on_fault": "drain"}}, ["pipeline-build-step"]),
        ({"github": {"comment": "/ci"}}, ["github-branch-source", "pipeline-github"]),
        ({"github": {"cancel_superseded": True}}, ["github-branch-source"]),
    ],
)
def test_a_plugin_is_asked_for_only_if_the_configuration_needs_it(server, examine, keys, plugins):
    del server.plugins["credentials-binding"], server.plugins["pipeline-build-step"]
    assert [name for name, text in examine(**keys).items() if "is not installed" in text] == plugins


@pytest.mark.parametrize(
    ("plugin", "start"),
    [
        (Plugin(active=False, enabled=False), "problem: JUnit is disabled"),
        (Plugin(active=False), "problem: JUnit is installed but not running"),
        (Plugin(enabled=False), "warning: JUnit will be disabled"),
    ],
)
def test_an_installed_plugin_may_still_not_run(server, examine, plugin, start):
    server.plugins["junit"] = plugin
    assert examine()["junit"].startswith(start)


def test_the_plugin_for_tags_matters_as_far_as_the_job_uses_tags(fake_jenkins, server, examine):
    del server.plugins[TAG_PLUGIN], server.plugins["pipeline-graph-view"]
    assert states(examine()) == {TAG_PLUGIN: "warning", "pipeline-graph-view": "warning"}
    assert states(examine({"when": "tag.startswith('v')"}))[TAG_PLUGIN] == "problem"
    fake_jenkins.job("project", "<flow-definition/>")
    assert TAG_PLUGIN not in examine({"when": "tag"})


def test_plugins_that_cannot_be_listed_are_not_called_missing(server, examine):
    server.permissions.remove("Overall/Administer")
    del server.plugins["junit"]
    findings = examine()
    assert states(findings) == {"plugin": "unknown"}
    assert "could not check" in findings["plugin"] and "missing the Overall/Administer" in findings["plugin"]
    del server.plugins[TAG_PLUGIN]
    assert states(examine()) == {"plugin": "unknown", TAG_PLUGIN: "warning"}


def test_each_cells_label_is_checked_with_the_default_parameters(server, examine):
    server.agents |= {"a": Agent("rocm gfx90a"), "b": Agent("rocm gfx942", offline=True)}
    server.clouds.append("rocm gfx950")
    stage = {"matrix": {"ARCH": ["gfx90a", "gfx942", "gfx950", "gfx1030"]}, "agent": "${POOL} && ${ARCH}"}
    parameters = {"POOL": {"type": "choice", "choices": ["rocm", "other"]}}
    findings = examine(stage, parameters=parameters, jenkins={"agent": "built-in"})
    assert states(findings) == {"built-in": "problem", "rocm && gfx942": "warning", "rocm && gfx1030": "problem"}
    assert "without executors match it, so jenkins.agent would wait" in findings["built-in"]
    assert "offline (b)" in findings["rocm && gfx942"]
    assert "test.gfx1030 would wait" in findings["rocm && gfx1030"]


def test_a_server_without_agents_cannot_run_even_unlabelled_stages(server, examine):
    del server.agents["agent-1"]
    assert states(examine()) == {"(any agent)": "problem"}


def test_a_label_stays_text_in_the_address(server, examine):
    server.agents["a"] = Agent("a/b?c#d%41")
    assert examine({"agent": "a/b?c#d%41"}) == {}
    assert list(states(examine({"agent": "a\\b"})).values()) == ["unknown"]


def test_every_credential_of_the_configuration_is_looked_for(examine):
    findings = examine(
        {"matrix": {"N": ["1", "2"]}, "secrets": {"KEY": "stage-${N}"}},
        jenkins={"credentials": "checkout"},
        images={"rocm": {"ref": "rocm/dev", "credentials": "registry"}},
        store={"url": "s3://bucket", "credentials": "s3"},
        github={"credentials": "github"},
        notify={"webhook": "hook"},
        perf={"database": "mysql://db/perf", "credentials": "db", "ssh": {"host": "gate", "credentials": "tunnel"}},
    )
    names = ["checkout", "stage-1", "stage-2", "registry", "s3", "github", "hook", "db", "tunnel"]
    assert states(findings) == dict.fromkeys(names, "problem")


@pytest.mark.parametrize("permission", ["Job/Configure", "Credentials/View"])
def test_either_permission_is_enough_to_judge_credentials(fake_jenkins, server, examine, permission):
    server.permissions = {"Overall/Administer", permission}
    fake_jenkins.job("team", f"<{FOLDER}/>")
    server.credentials += [
        Credential("global", "Secret text"),
        Credential("ours", "SSH Username with private key", ("team",)),
        Credential("app", "GitHub App", ("team",)),
        Credential("theirs", "Secret text", ("others",)),
        Credential("a-file", "Secret file"),
    ]
    secrets = {"A": "global", "B": "theirs", "C": "a-file", "D": {"id": "app", "kind": "password"}, "E": "globl"}
    findings = examine({"secrets": secrets}, jenkins={"job": "team/new/lib", "credentials": "ours"})
    assert states(findings) == {"theirs": "problem", "a-file": "problem", "globl": "problem"}
    assert "it is a 'Secret file', but stages.test.secrets.C needs a 'Secret text'" in findings["a-file"]
    assert "Did you mean 'global'?" in findings["globl"]


def test_a_credential_that_is_reserved_for_jenkins_does_not_count(fake_jenkins, server, examine):
    fake_jenkins.job("project")
    server.credentials += [Credential("other", "Secret text"), Credential("hook", "Secret text", system_scope=True)]
    assert states(examine(notify={"webhook": "hook"})) == {"hook": "problem"}


def test_a_credential_is_not_judged_on_too_little(fake_jenkins, server, examine):
    server.credentials.append(Credential("hook", "Vault Secret Text Credential"))
    assert examine(notify={"webhook": "hook"})["hook"].startswith("unknown: could not check: it exists as")
    fake_jenkins.job("project")
    server.permissions = {"Overall/Administer"}
    assert examine(notify={"webhook": "gone"})["gone"].startswith("unknown: could not check: this login may not")


@pytest.mark.parametrize(
    ("name", "is_plain", "state"),
    [
        ("team/drain", False, None),
        ("/team/drain", False, None),
        ("../drain", False, None),
        ("drain", False, "problem"),  # from a branch's job, this is another branch or a job at the top
        ("drain", True, None),
        ("team", False, "problem"),
        ("team/deaf", False, "warning"),
        ("team/disabled", False, "problem"),
    ],
)
def test_the_on_fault_job_is_found_as_the_build_step_finds_it(fake_jenkins, examine, name, is_plain, state):
    fake_jenkins.job("team/drain", TAKES_NODE)
    fake_jenkins.job("team/deaf")
    fake_jenkins.job("team/disabled", "<flow-definition><disabled>true</disabled></flow-definition>")
    if is_plain:
        fake_jenkins.job("team/lib")
    assert states(examine(jenkins={"job": "team/lib", "on_fault": name})).get(name) == state


def test_an_on_fault_job_may_only_be_hidden(server, examine):
    server.permissions.remove("Overall/Administer")
    assert examine(jenkins={"on_fault": "drain"})["drain"].startswith("unknown: could not check")


def test_the_text_has_a_line_for_each_finding_and_one_for_its_remedy(fake_jenkins, project, jenkins_command):
    project.configure({"test": {"run": "true", "agent": "typo"}})
    status, output, _ = jenkins_command("doctor")
    assert status == 1
    assert "ok       plugin 'git': Git\n" in output
    assert "problem  label 'typo': no agent or cloud has it, so test would wait\n         Correct the label" in output


def test_a_wrong_login_is_an_error_and_no_finding(fake_jenkins, project, jenkins_command, monkeypatch):
    project.configure({"test": {"run": "true"}})
    monkeypatch.setenv("JENKINS_TOKEN", "wrong")
    assert jenkins_command("doctor")[:2] == (2, "")


def test_sync_warns_of_findings_and_syncs_whatever_the_doctor_meets(fake_jenkins, project, jenkins_command):
    project.configure({"test": {"run": "true", "agent": "typo"}}, jenkins={"repository": str(project.root)})
    (project.root / "Jenkinsfile").write_text(render_jenkinsfile(project.load()))
    status, output, errors = jenkins_command("sync")
    assert status == 0 and "Created" in output
    assert errors.startswith("Warning: label 'typo': no agent") and errors.count("\n") == 1
    fake_jenkins.inject("pluginManager", 503, times=99)
    status, _, errors = jenkins_command("sync")
    assert status == 0 and "the server could not be checked" in errors
