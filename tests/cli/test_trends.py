"""The `trends` command."""

import pytest

from tests.support.databases import free_port
from tests.trends.histories import pages_in

FLAKY_TEST = '#!/bin/sh\n[ -e "$0.ran" ] || { touch "$0.ran"; exit 1; }\n'
STAGES = {
    "build": {"run": "mkdir -p tree/opt && date > tree/opt/data", "packages": {"lib": {"tree": "tree"}}},
    "test": {"tests": {"all": {"runner": "programs", "path": "test_*", "retries": 1}}},
}


def test_the_site_shows_what_a_real_run_has_recorded(project, tmp_path):
    project.write("test_gemm", FLAKY_TEST, mode=0o755)
    project.configure(STAGES).commit()
    node = project.run().stages["test"].node

    process = project.cli("trends", "--out", str(tmp_path / "new/site"))

    assert (process.returncode, process.stdout) == (0, f"Wrote 6 pages. Open {tmp_path}/new/site/index.html\n")
    pages = pages_in(tmp_path / "new/site")
    assert "1 flake test_gemm" in pages["index.html"].text
    assert "Package size lib" in pages["builds.html"].text
    assert "The main branch" in pages["runs.html"].text
    assert f"Without trouble {node}2 stages" in pages["nodes.html"].text


def test_an_empty_history_is_no_error_but_is_pointed_out(project):
    process = project.configure(STAGES).cli("trends", "--out", "site")

    assert process.returncode == 0
    assert "no run of the pipeline 'project'" in process.stdout


@pytest.mark.parametrize(
    ("out", "has_login", "status", "problem"),
    [
        ("ci.yaml/site", True, 2, "ci.yaml is not a folder"),
        ("site", False, 2, "needs a login"),
        ("site", True, 3, "cannot use the database"),
    ],
)
def test_no_site_is_written_if_the_folder_or_the_shared_history_cannot_be_used(
    project, out, has_login, status, problem
):
    project.configure(STAGES, perf={"database": f"mysql://127.0.0.1:{free_port()}/history", "credentials": "db"})

    process = project.cli("trends", "--out", out, CI_LIB_DATABASE_USER="reader" if has_login else "")

    assert (process.returncode, problem in process.stdout) == (status, True), process.stdout
    assert not (project.root / "site").exists()
