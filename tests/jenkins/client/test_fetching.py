"""What `sync` has the job fetch, and which tags it has the job build."""

import pytest

from ci_lib import render_jenkinsfile
from tests.support.project import Project
from tests.support.rest.installation import TAG_PLUGIN, Plugin
from tests.support.rest.state import MULTIBRANCH

TRAITS = "jenkins.plugins.git.traits"
FILTER = "jenkins.scm.impl.trait.WildcardSCMHeadFilterTrait"
STRATEGIES = "jenkins.branch.buildstrategies.basic"
TAG_DISCOVERY = f"<{TRAITS}.TagDiscoveryTrait />"


def earlier_job(remote, traits="", strategies="", source="jenkins.plugins.git.GitSCMSource"):
    """Return a job as release 0.1.0 made it, with what an administrator has added since."""
    return f"""<{MULTIBRANCH}><sources><data><jenkins.branch.BranchSource>
      <source class="{source}"><id>ci-lib</id><remote>{remote}</remote>
        <traits><{TRAITS}.BranchDiscoveryTrait/>{traits}</traits>
      </source>{strategies}
    </jenkins.branch.BranchSource></data></sources>
    <factory class="org.jenkinsci.plugins.workflow.multibranch.WorkflowBranchProjectFactory"/></{MULTIBRANCH}>"""


@pytest.fixture
def remote(tmp_path):
    found = Project(tmp_path / "remote")
    found.commit()
    found.git("tag", "v1")
    return found


@pytest.fixture
def sync(fake_jenkins, project, remote, jenkins_command):
    """Run `sync`, and return its warnings."""

    def run(*flags, repository=remote.root):
        project.configure({"test": {"run": "true"}}, jenkins={"repository": str(repository)})
        (project.root / "Jenkinsfile").write_text(render_jenkinsfile(project.load()))
        status, _, errors = jenkins_command("sync", *flags)
        assert status == 0, errors
        return errors

    return run


def excluded(job):
    return job.xml.findtext(f".//{FILTER}/excludes").split(" ")


def strategies(job):
    return [each.tag.removeprefix(f"{STRATEGIES}.") for each in job.xml.iterfind(".//buildStrategies/*")]


@pytest.mark.parametrize("flags", [[], ["--pipeline"]])
def test_lfs_is_pulled_only_once_a_file_needs_it(fake_jenkins, project, sync, flags):
    project.write("data/.gitattributes", "# *.txt filter=lfs\n")
    project.write("data/weights.txt", "")
    project.commit()
    assert sync(*flags) == ""
    job = fake_jenkins.job("project")
    assert "GitLFSPull" not in job.config
    assert (job.xml.findtext(".//recursiveSubmodules"), job.xml.findtext(".//parentCredentials")) == ("true", "true")
    project.write("data/.gitattributes", "*.txt filter=lfs\n")
    sync(*flags)
    assert job.config.count("impl.GitLFSPull") == 1


def test_a_job_of_the_last_release_gets_what_a_new_one_has(fake_jenkins, remote, sync):
    def source_settings():
        return sorted((each.tag, (each.text or "").strip()) for each in job.xml.find(".//data").iter())

    sync()
    job = fake_jenkins.job("project")
    wanted = source_settings()
    job.config = earlier_job(remote.root)
    assert sync() == ""
    assert source_settings() == wanted


def test_an_administrators_options_stay_and_their_limits_are_named(fake_jenkins, remote, sync):
    traits = f"""
      <{TRAITS}.CloneOptionTrait><extension><noTags>true</noTags></extension></{TRAITS}.CloneOptionTrait>
      <{TRAITS}.SubmoduleOptionTrait><extension><disableSubmodules>true</disableSubmodules></extension>
      </{TRAITS}.SubmoduleOptionTrait>
      <{TRAITS}.RefSpecsSCMSourceTrait><templates><template>
        <value>+refs/heads/release/*:refs/remotes/@{{remote}}/release/*</value>
      </template></templates></{TRAITS}.RefSpecsSCMSourceTrait>
      <{FILTER}><includes>release/* v*</includes><excludes>wip-*</excludes></{FILTER}>"""
    own = f"<buildStrategies><{STRATEGIES}.NamedBranchBuildStrategyImpl/></buildStrategies>"
    job = fake_jenkins.job("project", earlier_job(remote.root, traits, own))
    warnings = sync()
    assert all(text in warnings for text in ("fetches no tags", "no submodules", "leave out main"))
    assert [each.text for each in job.xml.iter("noTags")] == ["true"]
    assert job.xml.find(".//recursiveSubmodules") is None
    assert [each.text for each in job.xml.iter("includes")] == ["release/* v*"]
    assert excluded(job) == ["wip-*", "ci-lib:old-tags", "v1"]
    assert strategies(job) == ["NamedBranchBuildStrategyImpl", "TagBuildStrategyImpl"]


def test_a_source_that_may_build_forks_is_left_alone(fake_jenkins, project, remote, sync):
    job = fake_jenkins.job("project", earlier_job(remote.root, source="GitHubSCMSource"))
    project.git("submodule", "add", str(remote.root), "library")
    assert "Add 'Advanced sub-modules behaviours'" in sync()
    assert len(job.xml.find(".//traits")) == 1


def test_old_tags_are_listed_once_and_never_hide_a_branch(fake_jenkins, remote, sync):
    remote.git("tag", "--annotate", "--message", "old", "a&b/<ü>")
    remote.git("branch", "rocm-6")
    remote.git("tag", "rocm-6")
    sync()
    remote.git("tag", "v2")
    sync()
    job = fake_jenkins.job("project")
    assert excluded(job) == ["ci-lib:old-tags", "a&b/<ü>", "v1"]
    assert strategies(job) == ["BranchBuildStrategyImpl", "TagBuildStrategyImpl"]


def test_without_the_plugin_tags_get_jobs_and_a_later_sync_keeps_those(fake_jenkins, remote, sync):
    del fake_jenkins.installation.plugins[TAG_PLUGIN]
    assert TAG_PLUGIN in sync()
    job = fake_jenkins.job("project")
    assert TAG_DISCOVERY in job.config and not strategies(job)
    remote.git("tag", "release/2")
    fake_jenkins.job("project/release%2F2")
    fake_jenkins.installation.plugins[TAG_PLUGIN] = Plugin()
    assert sync() == ""
    assert "TagBuildStrategyImpl" in strategies(job)
    assert excluded(job) == ["ci-lib:old-tags", "v1"]


def test_no_tag_is_built_while_the_old_ones_are_unknown(fake_jenkins, tmp_path, sync):
    other = tmp_path / "other"
    assert "will build no tags" in sync(repository=other)
    job = fake_jenkins.job("project")
    assert TAG_DISCOVERY not in job.config and not strategies(job)
    sync()
    assert "TagBuildStrategyImpl" in strategies(job)
    assert "will build no tags" in sync(repository=other)
    assert not strategies(job)

    Project(other).commit()
    Project(other).git("tag", "theirs")
    assert sync(repository=other) == ""
    assert "theirs" in excluded(job) and "TagBuildStrategyImpl" in strategies(job)


def test_tags_that_an_administrator_set_up_are_not_all_built_at_once(fake_jenkins, remote, sync):
    job = fake_jenkins.job("project", earlier_job(remote.root, TAG_DISCOVERY))
    assert "finds tags but builds none" in sync()
    assert not strategies(job) and FILTER not in job.config


@pytest.mark.parametrize(("old", "new"), [(TAG_DISCOVERY, ""), ("TagBuildStrategyImpl", "OtherStrategyImpl")])
def test_tags_stay_off_once_an_administrator_has_switched_them_off(fake_jenkins, sync, old, new):
    sync()
    job = fake_jenkins.job("project")
    job.config = job.config.replace(old, new)
    sync()
    assert old not in job.config
