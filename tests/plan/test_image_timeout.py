"""The time limit of the stage that builds and pushes an image."""

import pytest

from tests.support.staging import plan_of


@pytest.mark.parametrize(
    ("own", "default", "of_stages", "expected"),
    [
        ("3h", "1h", [None, None], "3h"),
        (None, "1h", ["5h", None], "1h"),
        (None, None, ["90m", "2h"], "2h"),
        (None, "${LIMIT}", [None, None], "45m"),
        (None, None, ["90m", None], None),
    ],
)
def test_the_images_own_timeout_goes_before_the_default_and_that_before_its_stages(
    project, own, default, of_stages, expected
):
    def with_timeout(timeout, **keys):
        return {**keys, "timeout": timeout} if timeout else keys

    project.configure(
        {f"s{number}": with_timeout(timeout, run="true") for number, timeout in enumerate(of_stages)},
        images={"own": with_timeout(own, dockerfile="Dockerfile", registry="registry.example.com/ci")},
        defaults=with_timeout(default, image="own"),
        parameters={"LIMIT": {"type": "string", "default": "45m"}},
    )
    assert plan_of(project).jobs["image-own"].stage.timeout == expected
