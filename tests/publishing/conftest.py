import pytest

from tests.support.releases import check_out_tag, release_stages, write_sources


@pytest.fixture
def repository(tmp_path):
    return tmp_path / "repository"


@pytest.fixture
def tagged(project, repository, apt_key):
    """A function that writes the project with these further keys, and checks it out at the tag v1.2.3."""

    def tagged(more_stages=None, apt=None, pipeline=None, **keys):
        write_sources(project)
        stages = release_stages({"url": str(repository), **(apt or {})}, **keys)
        project.configure(stages | (more_stages or {}), **(pipeline or {}))
        return check_out_tag(project, "v1.2.3")

    return tagged
