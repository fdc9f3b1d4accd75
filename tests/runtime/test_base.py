"""What a session does with a command's output, in every runtime."""

import pytest

from ci_lib.runtime import filters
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


SERVER = "sleep 9999"


def output_of(session, script):
    output = bytearray()
    assert session.run([*BASH, "-c", script], output.extend, Deadline(seconds=120)) == 0
    return output.decode()


def test_what_a_slow_filter_prints_after_the_command_has_exited_is_read(session):
    scripts = [
        "exec > >(sleep 0.6; tee log); printf last",
        "exec > >(sleep 0.3; cat) 2>&1; exec > >(sleep 0.6; cat) 2>&1; printf last",
        "bash -c 'exec 2> >(tr a-z A-Z | (sleep 0.6; tr A-Z a-z) >&2); printf last >&2'",
        f"{SERVER} & printf last | tee >(sleep 0.6; cat >&2) >/dev/null",
    ]
    assert [output_of(session, script) for script in scripts] == ["last"] * len(scripts)


def test_a_slow_filter_of_the_separate_errors_is_read(session):
    errors = bytearray()
    session.run(
        [*BASH, "-c", "exec >/dev/null 2> >(sleep 0.6; cat >&2); echo last >&2"], len, Deadline(), errors=errors.extend
    )
    assert errors == b"last\n"


def test_a_server_is_not_waited_for_and_outlives_its_step(session, monkeypatch):
    monkeypatch.setattr(filters, "_DRAINING_SECONDS", 9999)
    monkeypatch.setattr(filters, "_CATCHING_UP_SECONDS", 9999)
    scripts = [
        f"{SERVER} & echo $! > pid",
        f"echo settings | {SERVER} &",
        f"{SERVER} | tee log &",
        f"bash <<< '{SERVER}' &",
        f"setsid -f {SERVER}",
        "while sleep 0.02; do echo; done &",
    ]
    for script in scripts:
        output_of(session, script)
    assert session.run([*BASH, "-c", f"{SERVER} &"], len, Deadline(seconds=120), errors=len) == 0
    output_of(session, "kill -0 $(cat pid)")


def test_lines_that_a_server_keeps_inside_a_filter_are_read_at_the_end(session):
    assert output_of(session, f"exec > >(sed s/^/seen:/); {SERVER} & echo last") == ""
    output = bytearray()
    session.finish_output(output.extend, Deadline(seconds=120))
    assert output == b"seen:last\n"
