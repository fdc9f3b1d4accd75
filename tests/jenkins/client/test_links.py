import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_lib.errors import UsageError
from ci_lib.jenkins.client import open_build
from ci_lib.jenkins.client.links import branch_job_name, job_path, parse_link
from ci_lib.jenkins.client.login import SafeUrl
from tests.support.rest.state import Run

BRANCH = "job/team/job/lib/job/feature%252Fx/12/"


@pytest.mark.parametrize("context", ["", "jenkins/"])
@pytest.mark.parametrize(
    "path",
    [
        BRANCH,
        BRANCH[:-1],
        BRANCH[:-1] + ").",
        BRANCH + "console",
        BRANCH + "consoleFull#L10",
        BRANCH + "artifact/job/other/3/run.json",
        BRANCH + "testReport/junit/a/b/",
        BRANCH + "display/redirect?page=tests",
        BRANCH + "pipeline-console/?selected-node=7",
        "job/team/job/lib/job/feature%2Fx/12/",
        "job/team/job/lib/job/feature%2fx//12/",
        "view/All/job/team/view/job/job/lib/view/default/job/feature%252Fx/12/",
        "user/keyuser/my-views/view/all/" + BRANCH,
        "blue/organizations/jenkins/team%2Flib/detail/feature%2Fx/12/pipeline/45",
        "blue/organizations/jenkins/team%2Flib/detail/feature%252Fx/12/tests",
        "blue/rest/organizations/jenkins/pipelines/team/pipelines/lib/branches/feature%252Fx/runs/12/log/?start=0",
    ],
)
def test_every_link_to_a_build_opens_it_without_asking_the_server(jenkins_server, context, path):
    root = jenkins_server.url.removesuffix("jenkins/") + context
    assert open_build(f" <{root}{path}>\n").url == root + BRANCH
    assert not jenkins_server.requests


def test_blue_ocean_repeats_a_plain_jobs_name():
    link = parse_link("https://ci.example/blue/organizations/jenkins/team%2Flib/detail/lib/7/pipeline")
    assert (link.job, link.build) == (("team", "lib"), "7")


def test_a_context_path_may_be_named_like_a_part_of_jenkins():
    link = parse_link("https://CI.example:443/view/job/lib/7", SafeUrl.of("https://ci.example/view/"))
    assert (link.root, link.job) == ("https://ci.example/view/", ("lib",))


@given(st.text(st.characters(codec="utf-8"), min_size=1).filter(lambda name: name not in (".", "..")))
def test_any_branch_survives_its_own_link(branch):
    names = ("lib", branch_job_name(branch))
    assert parse_link(f"https://ci.example/{job_path(names)}3/").job == names


@given(st.sampled_from(["", "https://", "https://ci.example/job/", "http://h/blue/organizations/j/"]), st.text())
def test_any_text_is_a_link_or_a_usage_error(start, text):
    try:
        assert parse_link(start + text).job
    except UsageError as error:
        assert "job/NAME/12" in str(error)


@pytest.mark.parametrize(
    "link",
    ["", "12", "ftp://u:s3cret@h/job/a/1", "https://u:s3cret@h/", "https://h/view/a?s3cret", "https://h:x/job/a/1"],
)
def test_what_is_no_link_is_refused_without_repeating_its_secrets(link):
    with pytest.raises(UsageError) as caught:
        parse_link(link)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(("ending", "number"), [("lastFailedBuild/console", 1), ("", 2), ("changes", 2)])
def test_a_permalink_or_a_job_is_resolved_once(fake_jenkins, ending, number):
    job = fake_jenkins.add("a/b/lib", Run("FAILURE")).removesuffix("1/")
    fake_jenkins.add("a/b/lib", Run())
    assert open_build(job + ending).url == f"{job}{number}/"
    assert len(fake_jenkins.requests) == 1


def test_a_multibranch_job_alone_asks_for_the_branch(fake_jenkins):
    fake_jenkins.add("lib/feature%2Fx", Run())
    with pytest.raises(UsageError, match="the branch is missing from the link"):
        open_build(fake_jenkins.url + "job/lib/")
