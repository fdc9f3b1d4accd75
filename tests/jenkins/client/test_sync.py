import json

import pytest

import ci_lib
from ci_lib import render_jenkinsfile
from ci_lib.jenkins.client import config_xml
from tests.support.rest.replies import Reply
from tests.support.rest.state import FOLDER, MULTIBRANCH

GITHUB = "org.jenkinsci.plugins.github_branch_source.GitHubSCMSource"
GIT = "jenkins.plugins.git.GitSCMSource"


def administered(source):
    return f"""<?xml version='1.1' encoding='UTF-8'?>
<{MULTIBRANCH} plugin="workflow-multibranch@800">
  <description>Grüße&#xd;
&#x1b;[1m &amp;#x1b;</description><!-- keep this -->
  <sources><data><jenkins.branch.BranchSource>
    <source class="{source}"><id>theirs</id><remote>/old.git</remote><credentialsId>key</credentialsId></source>
  </jenkins.branch.BranchSource></data></sources>
  <factory class="org.jenkinsci.plugins.workflow.multibranch.WorkflowBranchProjectFactory">
    <token>s3cret</token><scriptPath>old/Jenkinsfile</scriptPath><key>{{AQAAs3cret=}}</key>
  </factory>
</{MULTIBRANCH}>"""


@pytest.fixture
def configure(project, fake_jenkins):
    def write(parameters=None, **jenkins):
        project.configure({"test": {"run": "true"}}, parameters=parameters or {}, jenkins=jenkins)
        (project.root / "Jenkinsfile").write_text(render_jenkinsfile(project.load()))

    origin = "https://me:s3cret@git.example/lib.git"
    project.git("remote", "add", "origin", origin)
    project.git("config", f"url.{project.root}.insteadOf", origin)
    write()
    return write


def test_a_new_job_takes_origin_without_its_login_and_scans(fake_jenkins, configure, jenkins_command):
    assert jenkins_command("sync")[0] == 0
    job = fake_jenkins.job("project")
    assert job.xml.findtext(".//remote") == "https://git.example/lib.git"
    assert job.xml.find(".//traits/jenkins.plugins.git.traits.BranchDiscoveryTrait") is not None
    assert job.scans == 1


def test_a_dry_run_shows_the_diff_and_changes_nothing(fake_jenkins, configure, jenkins_command):
    fake_jenkins.job("a", f"<{FOLDER}/>")
    configure(job="a/b/lib")
    status, output, _ = jenkins_command("sync", "--dry-run")
    assert status == 0 and output.count("Would create the folder") == 1 and "folder a/b\n" in output
    assert "+    <scriptPath>Jenkinsfile</scriptPath>" in output
    assert list(fake_jenkins.jobs) == [("a",)]


def test_a_diff_hides_an_administrators_secrets(fake_jenkins, configure, jenkins_command):
    fake_jenkins.job("project", administered(GIT))
    output = jenkins_command("sync", "--dry-run")[1]
    assert "-    <scriptPath>old/Jenkinsfile" in output and "<token>****" in output and "s3cret" not in output


@pytest.mark.parametrize(
    ("source", "settings", "remote"),
    [
        (GITHUB, {"repository": "/new.git"}, "/old.git"),
        (GIT, {"repository": "/new.git"}, "/new.git"),
        (GIT, {}, "/old.git"),
    ],
)
def test_an_update_keeps_what_an_administrator_set(fake_jenkins, configure, jenkins_command, source, settings, remote):
    job = fake_jenkins.job("project", administered(source))
    configure(**settings)
    status, _, errors = jenkins_command("sync")
    assert status == 0 and ("keeps its own branch sources" in errors) == (source == GITHUB)
    wanted = administered(source).replace("old/Jenkinsfile", "Jenkinsfile").replace("/old.git", remote)
    assert job.config == config_xml.write(config_xml.parse(wanted))
    assert "Grüße&#xd;\n&#x1b;[1m &amp;#x1b;</description>" in job.config and "<!-- keep this -->" in job.config


def test_a_plain_job_has_its_parameters_before_its_first_build(fake_jenkins, configure, jenkins_command):
    text = "</defaultValue> & ]]>\nü"
    parameters = {
        "ROCM": {"type": "choice", "choices": ["6.2", "6.10"], "default": "6.10"},
        "FLAGS": {"type": "string", "default": text},
    }
    configure(parameters, stages_parameter="STAGES", credentials="deploy")
    assert jenkins_command("sync", "--pipeline")[0] == 0
    job = fake_jenkins.job("project")
    assert job.definitions() == [
        {"name": "ROCM", "type": "ChoiceParameterDefinition", "choices": ["6.10", "6.2"]},
        {"name": "FLAGS", "type": "TextParameterDefinition"},
        {"name": "STAGES", "type": "StringParameterDefinition"},
    ]
    assert (job.xml.findtext(".//defaultValue"), job.xml.findtext(".//credentialsId")) == (text, "deploy")
    assert jenkins_command("build", "-p", "STAGES=test")[0] == 0
    job.config = job.config.replace("<defaultValue />", "<trim>false</trim>")  # as Jenkins writes it again
    assert "is up to date" in jenkins_command("sync", "--pipeline")[1]


@pytest.mark.parametrize(
    ("present", "settings", "message"),
    [
        ("<project/>", {}, "no pipeline job"),
        ("<flow-definition><definition class='CpsFlowDefinition'/></flow-definition>", {}, "would lose"),
        ("<flow-definition/>", {"job": "project/lib"}, "not a plain folder"),
        (None, {"job": "a/../b"}, "does not allow"),
        (None, {"job": "a:b"}, "does not allow"),
        (None, {"repository": {"env": "NOT_SET_ANYWHERE"}}, "NOT_SET_ANYWHERE is not set"),
        (None, {"repository": "https://me:s3cret@git.example/a"}, "holds a password"),
    ],
)
def test_what_cannot_be_synced_is_refused(fake_jenkins, configure, jenkins_command, present, settings, message):
    if present:
        fake_jenkins.job("project", present)
    configure(**settings)
    status, _, errors = jenkins_command("sync", "--pipeline")
    assert status == 2 and message in errors and "s3cret" not in errors
    assert all(request.method == "GET" for request in fake_jenkins.requests)


def test_a_stale_jenkinsfile_is_refused(fake_jenkins, configure, project, jenkins_command):
    project.configure({"other": {"run": "true"}})
    assert jenkins_command("sync") == (1, "", "ci-lib: Jenkinsfile is stale. Run: ci-lib generate\n")
    assert not fake_jenkins.requests


def test_a_syntax_error_stops_it_and_a_missing_linter_does_not(fake_jenkins, configure, jenkins_command):
    fake_jenkins.syntax_errors = ["unexpected token: } @ line 3"]
    status, _, errors = jenkins_command("sync")
    assert status == 1 and "unexpected token" in errors and not fake_jenkins.jobs
    fake_jenkins.syntax_errors = None
    status, _, errors = jenkins_command("sync")
    assert status == 0 and "syntax was not checked" in errors and fake_jenkins.jobs


def test_an_outage_is_not_taken_for_a_missing_job(fake_jenkins, configure, jenkins_command):
    fake_jenkins.inject("job/project", 503, times=99)
    assert jenkins_command("sync")[0] == 3
    assert not fake_jenkins.jobs


def test_a_redirected_update_is_not_taken_for_done(fake_jenkins, configure, jenkins_command):
    fake_jenkins.job("project", administered(GIT))
    fake_jenkins.inject("config.xml", lambda _: Reply(302, headers={"Location": "/new/"}), after=1)
    status, output, errors = jenkins_command("sync")
    assert (status, output) == (2, "") and "did not act on it" in errors


def test_a_refused_scan_is_only_a_warning(fake_jenkins, configure, jenkins_command):
    fake_jenkins.inject("project/build", 403)
    status, output, _ = jenkins_command("sync")
    assert status == 0 and "Created" in output and "not scanning" in output


def test_python_jenkins_does_not_log_extra_headers(configure, jenkins_command, monkeypatch, caplog):
    monkeypatch.setenv("JENKINS_API_EXTRA_HEADERS", "X-Key: s3cret")
    status, _, errors = jenkins_command("sync")
    assert status == 0 and "s3cret" not in errors + caplog.text


def enter_project(project, monkeypatch, folder, **keys):
    """Make a project of a monorepo, and go to its folder."""
    root = f"projects/{folder}"
    configuration = {"version": 1, "name": folder, "root": root, **keys, "stages": {"test": {"run": "true"}}}
    path = project.write(f"{root}/ci.yaml", json.dumps(configuration))
    path.with_name("Jenkinsfile").write_text(render_jenkinsfile(ci_lib.load(path)))
    monkeypatch.chdir(path.parent)


def test_each_project_of_a_monorepo_has_its_own_job(project, fake_jenkins, configure, jenkins_command, monkeypatch):
    for name in "gemm", "conv":
        enter_project(project, monkeypatch, name)
        assert jenkins_command("sync")[0] == 0
    enter_project(project, monkeypatch, "copy", name="gemm")

    status, _, errors = jenkins_command("sync")

    assert status == 2 and "projects/gemm/Jenkinsfile, which belongs to another project" in errors
    for name in "gemm", "conv":
        assert fake_jenkins.job(name).xml.findtext(".//scriptPath") == f"projects/{name}/Jenkinsfile"


@pytest.mark.parametrize(("sparse", "is_needed"), [([], False), (["shared"], True)])
def test_only_a_sparse_projects_own_submodules_and_lfs_files_count(
    project, fake_jenkins, configure, jenkins_command, monkeypatch, sparse, is_needed
):
    project.write("shared/.gitattributes", "*.bin filter=lfs\n")
    project.write("shared/weights.bin", "")
    commit = project.commit()
    project.git("update-index", "--add", "--cacheinfo", f"160000,{commit},shared/library")
    enter_project(project, monkeypatch, "gemm", sparse=sparse)

    assert jenkins_command("sync")[0] == 0

    for option in "SubmoduleOption", "GitLFSPull":
        trait = fake_jenkins.job("gemm").xml.find(f".//jenkins.plugins.git.traits.{option}Trait")
        assert (trait is not None) == is_needed
