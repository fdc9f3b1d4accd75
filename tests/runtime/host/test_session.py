"""The host runtime."""

import os

import pytest

from ci_lib.errors import UsageError
from tests.support.machine import succeeded


def test_packages_are_unpacked_under_the_prefix_and_put_on_the_search_paths(project):
    make = [
        "mkdir -p t/usr/bin t/usr/lib t/opt/ck/bin t/opt/ck/lib; touch t/usr/lib/liba.so t/opt/ck/lib/libb.so",
        "cp /bin/true t/usr/bin/ci-lib-test-a; cp /bin/true t/opt/ck/bin/ci-lib-test-b",
    ]
    use = [
        'ci-lib-test-a; ci-lib-test-b; test "$(command -v ci-lib-test-a)" = "$CI_PREFIX/usr/bin/ci-lib-test-a"',
        "[[ :$LD_LIBRARY_PATH: = *:$CI_PREFIX/usr/lib:* && :$LD_LIBRARY_PATH: = *:$CI_PREFIX/opt/ck/lib:* ]]",
        '[[ :$CMAKE_PREFIX_PATH: = *:$CI_PREFIX/opt/ck:* ]]; ls "$CI_PACKAGES"/tools/*.deb; test ! -e t',
    ]
    stages = {
        "build": {"run": make, "packages": {"tools": {"tree": "t"}}},
        "use": {"install": "tools", "run": use},
        "other": {"needs": "use", "run": 'test -z "$(command -v ci-lib-test-a)$(ls -A "$CI_PREFIX")"'},
    }
    succeeded(project.configure(stages).run())
    assert not os.path.exists("/usr/bin/ci-lib-test-a")


def test_the_host_runtime_needs_no_engine_and_says_that_it_ignores_the_image(project, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    monkeypatch.setenv("CI_LIB_RUNTIME", "host")
    succeeded(project.configure({"a": {"image": "some/image", "run": "true"}}).run())
    assert "without the image some/image" in project.log("a")


def test_an_unknown_runtime_is_refused(project, monkeypatch):
    monkeypatch.setenv("CI_LIB_RUNTIME", "podman")
    with pytest.raises(UsageError, match="unknown runtime 'podman'"):
        project.configure({"a": {"run": "true"}}).run()


def test_a_git_hooks_variables_do_not_lead_a_stage_to_the_users_repository(project, monkeypatch):
    project.configure({"a": {"run": "git tag from-the-stage"}}).commit()
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    succeeded(project.run())
    assert project.git("tag") == ""


def test_a_step_that_kills_its_own_group_fails_alone_and_one_that_reads_gets_no_input(project):
    result = project.configure({"kills": {"run": "kill 0"}, "reads": {"run": 'test -z "$(cat)"'}}).run()
    assert result.stages["kills"].reason == "step 1 exited with status 143"
    assert result.stages["reads"].status == "passed"
