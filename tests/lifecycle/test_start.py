"""What a local run knows of its checkout."""

import pytest

from ci_lib.lifecycle.start import plan_local_run, warn_of_missing_main_branch
from tests.workspace.test_checkouts import clone

STAGES = {"test": {"when": "changed('src/**')", "run": "true"}}


def plan_of(project, branch=None):
    return plan_local_run(project.load(), {}, (), branch)


@pytest.mark.parametrize("name", ["v1.0", "v1.0-rc1", "nightly/1"])
def test_a_run_has_the_tag_that_is_checked_out_and_tests_it_whole(project, name):
    project.configure(STAGES).commit()
    project.git("switch", "--create", "release")
    project.write("NEWS", "")
    project.commit()
    project.git("tag", "--annotate", "--message=release", "v1.0")
    project.git("tag", "v1.0-rc1")
    project.git("tag", "nightly/1")
    project.git("checkout", name)
    plan = plan_of(project)
    assert (plan.facts.tag, plan.facts.branch, plan.jobs["test"].action) == (name, "", "run")


def test_a_run_of_a_branch_has_no_tag_even_if_its_commit_has(project):
    project.configure(STAGES).commit()
    project.git("tag", "v1")
    assert (plan_of(project).facts.tag, plan_of(project).sets_baseline) == (None, True)
    project.git("checkout", "--detach")
    assert plan_of(project).facts.tag == "v1"
    assert plan_of(project, branch="main").facts.tag is None


def test_an_edit_that_git_overlooks_sets_no_baseline(project):
    project.write("src/file", "old")
    project.configure(STAGES).commit()
    project.git("update-index", "--assume-unchanged", "src/file")
    project.write("src/file", "new")
    assert not plan_of(project).sets_baseline


def test_a_shallow_clone_that_lacks_the_fork_point_skips_nothing_and_is_not_main(project, tmp_path):
    project.configure(STAGES).commit()
    project.git("switch", "--create", "topic")
    project.write("docs/page", "")
    project.commit()
    shallow = clone(project, tmp_path / "shallow", "--depth=1", "--no-single-branch")
    assert plan_of(project).jobs["test"].action == "skipped"
    assert plan_of(shallow).jobs["test"].action == "run"
    assert not plan_of(shallow, branch="main").sets_baseline


@pytest.mark.parametrize(("main_branch", "warns"), [("main", False), ("master", True), ("team", True)])
def test_a_main_branch_that_is_not_there_is_named(project, main_branch, warns):
    project.configure(STAGES, main_branch=main_branch).commit()
    project.git("switch", "--create", "team/topic")
    warnings = []
    warn_of_missing_main_branch(project.load(), plan_of(project).facts, warnings.append)
    assert [f"main_branch is {main_branch!r}" in warning for warning in warnings] == [True] * warns
