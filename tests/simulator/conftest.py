import pytest

from tests.simulator import Agent, Jenkins


@pytest.fixture
def jenkins(tmp_path):
    agents = [Agent("cpu"), Agent("gpu-1", ["gpu", "gfx90a"]), Agent("gpu-2", ["gpu", "a b"], executors=2)]
    return Jenkins(tmp_path / "jenkins", agents, other_jobs=["reboot"])


@pytest.fixture
def start(jenkins):
    """A function that starts a script, and returns the running build."""

    def start_script(script):
        return jenkins.job("job", script=script).start(timeout=120)

    return start_script


@pytest.fixture
def run(start):
    """A function that runs a script to its end, and returns the build."""

    def run_script(script):
        return start(script).wait()

    return run_script
