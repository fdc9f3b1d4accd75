"""Builds record their outcomes, and the manual's job publishes them."""

from tests.docs.pages import blocks
from tests.report.browser import POLICY
from tests.simulator import Agent
from tests.support import controller
from tests.support.farm import gpu_agent
from tests.trends.histories import pages_in

BROKEN = "Unable to open /dev/kfd read-write: Invalid argument\n"


def test_the_manuals_job_publishes_a_site_that_names_a_sick_node(project, make_job, tmp_path, mariadb):
    database = mariadb.database()
    (recipe,) = blocks("docs/how-to/publish-trends.md", "groovy")
    project.write("Jenkinsfile.trends", recipe)
    project.configure(
        {"test": {"agent": "card", "gpu": "amd", "run": "true"}},
        jenkins={"agent": "control"},
        perf={"database": database.url, "credentials": "perf-database"},
    )
    agents = [Agent("control"), gpu_agent(tmp_path, "sick", BROKEN, 1), gpu_agent(tmp_path, "well")]
    credentials = {"perf-database": {"kind": "password", "user": database.user, "password": database.password}}
    job = make_job(project, agents, credentials=credentials)
    build = job.build()
    assert build.result == "SUCCESS", build.log

    publishing = job.jenkins.job("trends", project.root, multibranch=False, script_path="Jenkinsfile.trends").build()

    assert publishing.result == "SUCCESS", publishing.log
    pages = pages_in(publishing.artifacts / "trends")
    assert "1 fault sick rocminfo cannot open /dev/kfd" in pages["index.html"].text
    assert "Without trouble well1 stage" in pages["nodes.html"].text
    assert "The main branch" in pages["runs.html"].text
    assert (publishing.artifacts / "trends/trends.css").is_file()
    if controller.LOGIN:
        # The tests in a browser serve the pages with a copy of Jenkins' policy.
        path = publishing.url.removeprefix(job.jenkins.api.url) + "artifact/trends/index.html"
        assert job.jenkins.api.get(path).headers["Content-Security-Policy"] == POLICY
