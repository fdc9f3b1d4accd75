"""What a session does with a command's output, in every runtime."""

import pytest

from ci_lib.runtime.base import BASH
from ci_lib.system.cancellation import Deadline
from tests.support.staging import Agent, plan_of


@pytest.fixture(params=["host", "docker"])
def session(request, project):
    stage = {"run": "true"}
    if request.param == "docker":
        stage["image"] = request.getfixturevalue("image")
    project.configure({"a": stage})
    with Agent(project, request.param).session(plan_of(project)) as (session, _):
        yield session


def test_errors_are_kept_apart_from_the_output_only_on_request(session):
    command = [*BASH, "-c", "printf a; printf b >&2; seq 50000; seq 40000 >&2; printf c; printf d >&2; exit 3"]
    numbers = [f"{number}\n" for number in range(1, 50001)]
    many = "".join(numbers)
    fewer = "".join(numbers[:40000])

    output = bytearray()
    errors = bytearray()
    assert session.run(command, output.extend, Deadline(), errors=errors.extend) == 3
    assert output.decode() == f"a{many}c"
    assert errors.decode() == f"b{fewer}d"

    both = bytearray()
    assert session.run(command, both.extend, Deadline()) == 3
    assert both.decode() == f"ab{many}{fewer}cd"
