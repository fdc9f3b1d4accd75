"""Versions from real git histories, in the order that real dpkg gives them."""

import subprocess
from itertools import pairwise

import pytest

from ci_lib.errors import UsageError
from ci_lib.lifecycle.start import plan_local_run
from ci_lib.lifecycle.version import version_of
from ci_lib.plan.model import BuildContext
from ci_lib.results.run import Revision
from ci_lib.system.debian_versions import DebianVersion
from ci_lib.system.git import Repository
from ci_lib.system.version_tags import version_of_tag
from ci_lib.workspace.git_version import git_version
from tests.support.parts import require_program
from tests.support.project import Project


def version_at(project, revision="HEAD", *, own_tag=None, prefixes=None, edited=False):
    commit = project.git("rev-parse", f"{revision}^{{commit}}")
    return git_version(Repository(project.root), commit, own_tag=own_tag, prefixes=prefixes, edited=edited)


def clone_of(project, *options):
    root = project.root.with_name("clone")
    project.git("clone", "--quiet", *options, project.root.as_uri(), str(root))
    return Project(root)


@pytest.mark.parametrize(
    ("tag", "prefixes", "version"),
    [
        ("v1.2.3", None, "1.2.3"),
        ("1.2.3", None, "1.2.3"),
        ("v2", None, "2"),
        ("v1.2.3-rc1", None, "1.2.3~rc1"),
        ("v1.2.3-beta-2.1", None, "1.2.3~beta.2.1"),
        ("rocm-7.0.2", ["rocm-"], "7.0.2"),
        ("rpp/v2.0", ["rpp/v"], "2.0"),
        ("therock-7.13", ["rocm-", "therock-"], "7.13"),
        ("rocm-test-09212024", ["rocm-", "therock-"], None),
        ("rocm-7.0.2", None, None),
        ("7.0.2", ["rocm-"], None),
        ("2026-01-31", None, None),
        ("verified", None, None),
        ("v1.2.3\n", None, None),
        ("v\u0661.2", None, None),
    ],
)
def test_a_tag_names_a_version_or_none(tag, prefixes, version):
    assert version_of_tag(tag, prefixes) == version


def test_each_commit_sorts_after_its_ancestors(project):
    commits = [project.commit(), project.commit()]
    for tag in "v1.2.3-rc1", "v1.2.3-rc2", "v1.2.3", "v1.10.0":
        commits.append(project.commit())
        project.git("tag", "--annotate", "--message", tag, tag)
        commits += [project.commit() for _ in range(10 if tag == "v1.2.3" else 1)]
    project.git("checkout", "--quiet", "-b", "maintenance", "v1.2.3")
    project.commit("a fix")
    project.git("tag", "v1.2.4")
    project.git("checkout", "--quiet", "main")
    project.git("merge", "--quiet", "--no-edit", "maintenance")
    project.git("tag", "nightly")

    versions = [version_at(project, commit) for commit in [*commits, "HEAD"]]

    assert versions[:4] == [f"0.0.0+1.g{commits[0][:10]}", versions[1], "1.2.3~rc1", f"1.2.3~rc1+1.g{commits[3][:10]}"]
    for lower, higher in pairwise(versions):
        command = [require_program("dpkg"), "--compare-versions", lower, "lt", higher]
        assert subprocess.run(command).returncode == 0, command


def test_of_two_tags_on_one_commit_the_own_wins_or_else_the_highest(project):
    project.commit()
    for tag in "v1.9.0", "v1.10.0-rc1", "v1.10.0", "latest":
        project.git("tag", tag)

    assert version_at(project, own_tag="v1.10.0-rc1") == "1.10.0~rc1"
    assert [version_at(project), version_at(project, own_tag="latest")] == ["1.10.0", "1.10.0"]


def test_an_edited_checkout_does_not_pass_for_its_tag(project):
    commit = project.commit()
    project.git("tag", "v1.0")

    assert version_at(project, own_tag="v1.0", edited=True) == f"1.0+0.g{commit[:10]}.edited"


@pytest.mark.parametrize(("options", "problem"), [("--depth=2", "shallow clone"), ("--no-tags", "made without tags")])
def test_a_clone_that_lacks_the_tag_is_refused(project, options, problem):
    project.commit()
    project.git("tag", "v1.0")
    project.commit()
    project.commit()

    with pytest.raises(UsageError, match=f"{problem}.*git fetch"):
        version_at(clone_of(project, options))


def test_a_shallow_clone_that_reaches_the_tag_has_the_same_version(project):
    project.commit()
    project.commit()
    project.git("tag", "v1.0")
    project.commit()

    assert version_at(clone_of(project, "--depth=2")) == version_at(project)


def test_a_tag_of_a_tag_names_its_commit(project):
    project.commit()
    project.git("tag", "--annotate", "--message", "tested", "candidate")
    project.git("tag", "--annotate", "--message", "released", "v2.0", "candidate")

    assert version_at(project) == "2.0"


def test_the_commits_after_a_pre_release_without_a_number_sort_below_the_next(project):
    project.commit()
    project.git("tag", "v1.0-rc")
    project.commit()

    assert DebianVersion("1.0~rc") < DebianVersion(version_at(project)) < DebianVersion("1.0~rc1")


def test_an_earlier_commit_does_not_take_the_version_of_the_tag_that_is_bisected(project):
    first = project.commit()
    project.commit()
    project.git("tag", "v1.0")

    assert version_at(project, first, own_tag="v1.0") == f"0.0.0+1.g{first[:10]}"


def test_a_detached_checkout_is_of_the_tag_that_was_named_or_else_of_the_highest(project):
    project.configure({"build": {"run": "echo $CI_VERSION"}})
    commit = project.commit()
    project.git("tag", "--annotate", "--message", "a candidate", "v1.0-rc1")
    project.git("tag", "v1.0")

    for name, version in (commit, "1.0"), ("v1.0-rc1", "1.0~rc1"):
        project.git("checkout", "--quiet", "main")
        project.git("checkout", "--quiet", name)
        assert plan_local_run(project.load(), {}, [], None).version == version


@pytest.mark.parametrize("tag", [None, "nightly"])
def test_tags_are_fetched_only_into_an_agents_clone(project, tag):
    project.configure({"build": {"run": "true"}}).commit()
    project.git("tag", "v1.0")
    commit = project.commit()
    pipeline = clone_of(project, "--no-tags").load()
    facts = BuildContext(trigger="push", tag=tag, revision=Revision(commit=commit))

    with pytest.raises(UsageError, match="made without tags"):
        version_of(pipeline, facts, on_agent=False)
    assert version_of(pipeline, facts, on_agent=True) == f"1.0+1.g{commit[:10]}"
