"""Which changes of a monorepo concern one of its projects."""

import os

import pytest

from ci_lib.lifecycle.project import describe_project
from tests.support.monorepo import ROOT, Monorepo


@pytest.fixture
def monorepo(project):
    return Monorepo(project)


@pytest.mark.parametrize("keys", [{}, {"sparse": ["shared/tool"]}])
def test_a_change_to_another_project_costs_no_build(monorepo, keys):
    monorepo.project.write(f"{ROOT}/CMakeLists.txt", "include(${CMAKE_SOURCE_DIR}/../../shared/tool/rules.txt)\n")
    monorepo.configure({"build": {"run": "true", "cache": {"ignore": "*.md"}}}, **keys)
    monorepo.require_pass()

    for name in ("projects/b/src/b.c", "README.md", f"{ROOT}/docs/page.md"):
        assert monorepo.status_after_editing(name) == "cached", name
    for name in (f"{ROOT}/src/a.c", "shared/tool/rules.txt", ".clang-format"):
        assert monorepo.status_after_editing(name) == "passed", name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("src/a.c", '#include "../../../shared/tool/rules.txt"'),
        ("ci/build.sh", "cat ../../shared/tool/*.txt"),
        ("ci/build.sh", 'cat "$CI_CHECKOUT"/shared/tool/rules.txt'),
        ("ci/build.sh", "cat ${CI_CHECKOUT}/shared/$name/rules.txt"),
        ("ci/build.sh", "source ../b/indirect.sh"),
        ("ci/build.sh", "cd build && cat ../../../shared/tool/rules.txt"),
        ("ci/build.sh", "cd ../..\ncat shared/tool/rules.txt"),
        ("ci/build.sh", 'top=$(git rev-parse --show-toplevel)\ncat "$top"/shared/tool/rule[s].txt'),
        ("CMakeLists.txt", "set(TOP ${CMAKE_CURRENT_LIST_DIR}/../..)\nadd_subdirectory(${TOP}/shared/tool)"),
    ],
)
def test_a_file_that_the_project_names_concerns_it(monorepo, name, text):
    monorepo.project.write("projects/b/indirect.sh", "cat ../../shared/tool/rules.txt")
    monorepo.project.write(f"{ROOT}/{name}", text)
    monorepo.configure({"build": {"run": "true"}})
    (monorepo.project.root / "shared/tool/rules.txt").unlink()

    assert monorepo.actions(["shared/tool/rules.txt"]) == {"build": "run"}
    assert monorepo.actions(["projects/b/src/b.c"]) == {"build": "skipped"}


def test_links_and_odd_names_are_followed_and_mere_words_are_not(monorepo):
    concerning = ["shared/tool/rules.txt", "v2/x", "my tools/x", "données/x", "VERSION"]
    others = ["projects/b/src/b.c", "projects/lib/x", "README.md", "src/a.c"]
    for name in (*concerning, *others):
        monorepo.project.write(name, "")
    os.symlink("../../shared/tool", monorepo.folder / "tool")
    os.symlink("v2", monorepo.project.root / "current")
    script = """
        cat ../../current/x "../../my tools/x" ../../données/x
        cc src/a.c -o b -Wl,-rpath,'$ORIGIN/../lib'  # as in the other projects
        cd ../.. && cat VERSION
    """
    monorepo.configure({"build": {"run": script}})

    assert describe_project(monorepo.load()).own_paths([*concerning, *others]) == concerning


def test_the_top_itself_can_be_named(monorepo):
    images = {"ci": {"dockerfile": "Dockerfile", "context": "//"}}
    monorepo.configure({"build": {"run": "true", "image": "ci"}}, images=images)

    assert monorepo.actions(["shared/tool/rules.txt"]) == {"build": "run"}


@pytest.mark.parametrize(
    ("changed", "running"),
    [
        ([f"{ROOT}/src/a.c"], {"always", "source", "code"}),
        ([f"{ROOT}/docs/x.md", "projects/b/src/b.c"], {"always"}),
        (["shared/tool/rules.txt"], {"always", "shared", "code"}),
        (["src/a.c", "projects/b/src/b.c", "README.md"], set()),
        (["projects/"], {"always", "source", "code"}),
        (None, {"always", "source", "shared", "code"}),
    ],
)
def test_conditions_count_from_the_root_and_know_only_the_projects_changes(monorepo, changed, running):
    conditions = {"source": "changed('src/**')", "shared": "changed('//shared/**')", "code": "not only_changed('*.md')"}
    stages = {name: {"run": "true", "when": condition} for name, condition in conditions.items()}
    monorepo.configure({"always": {"run": "true"}, **stages})

    assert {name for name, action in monorepo.actions(changed).items() if action == "run"} == running


@pytest.mark.parametrize("trigger", ["manual", "comment", "schedule", "local"])
def test_a_build_that_someone_asked_for_runs_whatever_has_changed(monorepo, trigger):
    monorepo.configure({"build": {"run": "true"}})

    assert monorepo.actions(["projects/b/src/b.c"], trigger) == {"build": "run"}
