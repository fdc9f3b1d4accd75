"""The scenarios run on the simulator, or on the real controller that CI_LIB_TEST_JENKINS names."""

import functools
from contextlib import ExitStack

import pytest

from tests.simulator import Jenkins
from tests.support import controller, farm


def pytest_runtest_setup(item):
    if controller.LOGIN:
        marker = item.get_closest_marker("simulator_only")
        back_end = "the simulator"
    else:
        marker = item.get_closest_marker("controller_only")
        back_end = "a real controller"
    if marker:
        pytest.skip(f"only for {back_end}: {marker.args[0]}")


@pytest.fixture(scope="session")
def agent_downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("agent-downloads")


@pytest.fixture
def make_job(agent_downloads):
    """`farm.make_job`, on the back end of this run."""
    with ExitStack() as cleanup:

        def open_controller(*arguments, **options):
            return cleanup.enter_context(controller.open_jenkins(*arguments, downloads=agent_downloads, **options))

        yield functools.partial(farm.make_job, back_end=open_controller if controller.LOGIN else Jenkins)
