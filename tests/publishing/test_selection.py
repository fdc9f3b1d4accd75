"""Releases of a project that builds only the tests that a change reaches, with real CMake and Ninja."""

import pytest

import ci_lib
from ci_lib.errors import UsageError
from tests.support import selection
from tests.support.apt import client_of


def test_a_branch_goes_on_selecting_tests_and_publishes_only_with_them_all(project, repository, apt_key):
    selection.require_build_tools()
    selection.write_sources(project)
    stages = selection.selecting_stages(test={"install": "gemm"})
    stages["build"]["run"] += ['echo "building $CI_VERSION"', "mkdir -p tree/opt && cp docs/index.md tree/opt"]
    stages["build"]["packages"]["gemm"] = {"tree": "tree", "version": "git"}
    apt = {"url": str(repository), "suite": "stable", "key": "apt-signing-key"}
    stages["release"] = {"needs": "test", "fetch": "gemm", "publish": {"apt": apt}}
    project.configure(stages)
    selection.record_main(project)
    selection.append(project, "test_plain.c", "// A comment.\n")
    commit = project.commit()

    assert selection.selected_tests(project) == {"plain"}
    with pytest.raises(UsageError, match="build built only the tests that its change reached"):
        ci_lib.publish(project.load(), project.latest, "release")
    with pytest.raises(UsageError, match=r"build builds only the tests that the change reaches.*--all-tests"):
        project.run("release")
    assert not repository.exists()

    project.run("release", all_tests=True)
    assert client_of(repository).versions("gemm") == [f"0.0.0+2.g{commit[:10]}"]
