"""The keys that describe containers and images."""

import pytest

from ci_lib import ConfigError
from ci_lib.config.containers import limits_in
from tests.support.staging import plan_of


@pytest.mark.parametrize(
    ("text", "limits"),
    [("4096", (4096, 4096)), ("unlimited", (-1, -1)), ("-1", (-1, -1)), ("0:1", (0, 1)), ("8:unlimited", (8, -1))],
)
def test_a_limit_is_written_as_for_docker_run(text, limits):
    assert limits_in(text) == limits


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"container": {"ulimits": {"memlok": "1"}}}, "'memlok' is not one of .*memlock"),
        ({"container": {"ulimits": {"stack": "64m"}}}, "'64m' is not a limit"),
        ({"container": {"ulimits": {"nofile": "9:8"}}}, "above the hard one"),
        ({"container": {"ulimits": {"nofile": "unlimited:8"}}}, "above the hard one"),
        ({"container": {"ulimits": {"core": "0"}, "core_dumps": True}}, "set the same limit"),
        ({"container": {"ipc": "shared"}}, "is not host or private"),
        ({"gpu": {"vendor": "nvidia", "devices": ["nvidia.com/gpu"]}}, "a CDI name like nvidia.com/gpu=all"),
    ],
)
def test_a_wrong_option_of_a_container_is_refused_with_what_to_write(project, keys, message):
    with pytest.raises(ConfigError, match=message):
        plan_of(project.configure({"a": {"image": "any", "run": "true", **keys}}))
