"""Values that load, but of which `ci-lib check` warns."""

import pytest

from ci_lib.config.advice import advice_on
from ci_lib.config.loading import load
from ci_lib.templates.starters import template_names, write_template

PARAMETERS = {"ROCM": {"type": "choice", "choices": ["6.2", "6.10"]}}


def advice(project, **keys):
    stage = {"run": "true", "matrix": {"ARCH": ["gfx90a", "gfx942"]}, **keys}
    return advice_on(project.configure({"test": stage}, parameters=PARAMETERS).load())


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"when": "branch == 'main' or 'develop'"}, "when: the text 'develop' on its own is always true"),
        ({"when": "branch == 'refs/heads/main'"}, "when: branch is a short name"),
        ({"when": "tag in ['v*']"}, "when: the * in 'v*' is no wildcard"),
        ({"when": "branch.startswith('release/*')"}, "when: the * in 'release/*' is no wildcard"),
        ({"when": "branch in ('main')"}, "when: 'branch in' some text holds for any part"),
        ({"when": "ARCH == 'gfx90'"}, "when: ARCH is never 'gfx90'. It is one of gfx90a, gfx942"),
        ({"when": "ROCM >= '6.2'"}, "when: ROCM is ordered as text"),
        ({"when": "changed('src/**,include/**')"}, "when: 'src/**,include/**' is read as one glob"),
        ({"when": "changed('^src/')"}, "when: '^src/' is read as a glob, not as a regular expression"),
        ({"env": {"CACHE": "$HOME/cache"}}, "env.CACHE: $HOME stays as it is written"),
        ({"env": {"KIT": "/opt/kit", "CXX": "$KIT/bin/cc"}}, "env.CXX: $KIT stays as it is written"),
        ({"env": {"JOBS": "$(nproc)"}}, "env.JOBS: no shell reads '$(nproc)'"),
        ({"env": {"TARGET": "{{ ARCH }}"}}, "env.TARGET: ARCH is not filled in here. Write ${ARCH}"),
        ({"artifacts": "build/$ARCH/*.log"}, "artifacts: ARCH is not filled in here. Write ${ARCH}"),
        ({"artifacts": "*.log, *.txt"}, "artifacts: '*.log, *.txt' is read as one glob"),
        ({"fail_on": "/error/i"}, "fail_on: the slashes of '/error/i' must be in the log too"),
        ({"matrix": {"ARCH": "gfx90a, gfx942"}}, "matrix.ARCH: 'gfx90a, gfx942' is one value"),
        ({"matrix": {"ARCH": ["a", "b"], "exclude": ["b"]}}, "matrix.exclude: this is an axis like any other"),
    ],
)
def test_a_value_that_means_something_else_elsewhere_gets_a_warning(project, keys, expected):
    (line,) = advice(project, **keys)
    assert line.startswith(f"stages.test.{expected}")


def test_values_that_do_what_they_say_get_none(project):
    env = {"PATH": "$HOME/bin:$PATH", "LDFLAGS": "-Wl,-rpath,$ORIGIN", "TARGET": "${ARCH}"}
    assert advice(project, env=env, when="'gfx9' in ARCH and (tag or branch) in ['main'] or changed('my docs/')") == []


@pytest.mark.parametrize("template", template_names())
def test_no_template_gets_a_warning(tmp_path, template):
    write_template(template, tmp_path)
    assert advice_on(load(tmp_path / "ci.yaml")) == []


def test_check_warns_and_still_succeeds(project):
    done = project.configure({"test": {"run": "true", "when": "tag == 'v*'"}}).cli("check")
    assert (done.returncode, done.stdout.startswith("Warning: stages.test.when: ")) == (0, True)


def test_every_link_of_a_chained_comparison_is_checked(config):
    problem = config.problem("""stages: {test: {run: make, when: "0 < pull_request < '9'"}}""")
    assert "pull_request is a number, never '9'" in problem


def test_a_variable_that_is_extended_in_braces_gets_a_hint(config):
    assert "write $PATH without braces" in config.problem('stages: {test: {run: make, env: {PATH: "/x:${PATH}"}}}')
