"""What `ci-lib agent prepare` leaves for Jenkins' checkout. The scenarios show a partial clone at work."""

import pytest

from ci_lib.jenkins.agent.partial_clone import prepare_repository
from ci_lib.jenkins.protocol import CloneRequest
from ci_lib.system.git import Repository
from ci_lib.workspace.remotes import promisor_urls


@pytest.fixture
def source(tmp_path):
    return Repository(tmp_path / "source")


def prepare(source, **request):
    said = []
    prepare_repository(source, CloneRequest(**request), said.append)
    return "\n".join(said)


@pytest.mark.parametrize(
    ("suffix", "pulls_lfs", "reason"),
    [("-unreadable", False, "without the job's login"), ("", True, "pulls LFS files")],
)
def test_a_partial_clone_that_would_no_longer_work_makes_way_for_a_whole(project, source, suffix, pulls_lfs, reason):
    url = project.root.as_uri()
    assert prepare(source, url=url) == ""
    assert set(promisor_urls(source)) == {url}

    assert reason in prepare(source, url=url + suffix, pulls_lfs=pulls_lfs)
    assert not source.root.exists()


def test_a_whole_clone_is_left_as_it_is(project, source):
    project.git("clone", "--quiet", ".", str(source.root))
    settings = source.read_settings(".")

    assert prepare(source, url=project.root.as_uri(), pulls_lfs=True) == ""
    assert source.read_settings(".") == settings
