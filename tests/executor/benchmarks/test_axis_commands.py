"""Axes that are written `{command: SCRIPT}`, through whole runs."""

import pytest

import ci_lib

RESULT = 'echo "Best Perf: 1 ms, 2 TFlops, 3 GB/s, k"'


def configure(project, cases, script=RESULT, **stage_keys):
    benchmark = {"format": "ckprofiler", "run": script, "cases": cases}
    project.configure({"perf": {"benchmarks": {"gemm": benchmark}, **stage_keys}})


def cases_of(run):
    return [measurement.case for measurement in run.stages["perf"].benchmarks["gemm"].measurements]


def test_the_command_runs_once_in_the_container_after_the_steps(project, image):
    command = {"command": 'test $PWD = /workspace; echo listing >&2; cat made; echo "${LAST}"'}
    cases = [{"S": command, "N": ["1", "2"]}, {"S": command}]
    configure(project, cases, image=image, run="echo 8 16 > made", env={"LAST": "z"})

    run = project.run()

    assert cases_of(run) == ["N=1 S='8 16'", "N=2 S='8 16'", "N=1 S=z", "N=2 S=z", "S='8 16'", "S=z"]
    assert project.log("perf").splitlines().count("listing") == 1


def test_the_lines_name_their_cases_as_a_list_would_however_the_file_was_saved(project):
    configure(project, {"S": ["1  2", "é\t3", "4"]})
    listed_cases = cases_of(project.run())
    (project.root / "shapes").write_bytes("\ufeff1  2\r\n\r\n \t\n  é\t3 \r1  2\n4".encode())
    configure(project, {"S": {"command": "cat shapes"}})

    assert cases_of(project.run()) == listed_cases == ["S='1  2'", "S='é\t3'", "S=4"]


def test_a_line_stays_text(project, tmp_path):
    lines = [f"$(touch {tmp_path}/ran); `id` 'a' \"b", "${N} $${N} \\n *", '--- ci-lib case {"S": "x"}', "<b>&"]
    project.write("shapes", "\n".join(lines))
    configure(project, {"S": {"command": "cat shapes"}}, script=f'echo "got $S" >> {tmp_path}/got; {RESULT}')

    assert project.run().status == "passed"

    assert (tmp_path / "got").read_text().splitlines() == [f"got {line}" for line in lines]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("echo 1; cat absent | sort", "ended with exit status 1"),
        ("echo; echo 1 >&2", "printed no value on its standard output"),
        ("yes", "printed more than the limit of 10 MB"),
        ("seq 100001", "printed more than the limit of 100,000 values"),
        ("echo 1; seq -s ' ' 1000", "printed more than the limit of 2,000 bytes in line 2"),
        (r"printf 'caf\xe9'", "printed line 1 in another encoding than UTF-8"),
        (r"printf '\na\0b'", "printed the control character U+0000 in line 2"),
        (r"printf '\e[31mred'", "printed the control character U+001B in line 1"),
    ],
)
def test_a_command_without_usable_values_fails_the_stage(project, command, problem):
    configure(project, {"S": {"command": command}})

    stage = project.run().stages["perf"]

    assert (stage.status, stage.reason) == ("failed", f"benchmark gemm: the command of the axis S {problem}")


def test_the_combinations_of_several_commands_count_towards_the_limit(project):
    configure(project, {"A": {"command": "seq 1000"}, "B": {"command": "seq 101"}})
    assert "over the limit of 100,000 cases" in project.run().stages["perf"].reason


def test_a_secret_in_a_line_is_masked_in_the_name(project, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    configure(project, {"S": {"command": 'echo "a $TOKEN"; echo $TOKEN >&2'}}, secrets={"TOKEN": "id"})

    run = project.run()

    assert len(cases_of(run)) == 1
    assert [path for path in run.folder.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_nothing_but_the_stage_runs_the_command(project, tmp_path):
    command = f"echo >> {tmp_path}/calls; echo 1; echo 2"
    configure(project, {"S": {"command": command}})
    run = project.run()
    foreign_log = project.write("perf_gemm.log", "Best Perf: 1 ms, 2 TFlops, 3 GB/s, k\n" * 2)
    project.write("listed.yaml", "stages: {perf: {benchmarks: {gemm: {cases: {S: [5, 6]}}}}}")

    assert project.cli("plan").returncode == 0
    assert "S=2" in project.cli("perf", "parse", run.folder / "artifacts/perf/perf_gemm.log").stdout
    refused = project.cli("perf", "check", "--gpu", "gfx90a", foreign_log)
    assert refused.returncode == 2
    assert "only the stage can run the command that lists the values of S" in refused.stdout
    assert "S=6" in project.cli("perf", "parse", "-f", "ci.yaml", "-f", "listed.yaml", foreign_log).stdout
    assert (tmp_path / "calls").read_text() == "\n"


@pytest.mark.parametrize(
    ("axis", "message"),
    [
        ({"comand": "x"}, "unknown key 'comand' in stage 'perf'. Did you mean 'command'?"),
        ({"command": "x", "files": "y"}, "unknown key 'files' in stage 'perf'. The keys are command."),
        ({"command": " "}, "is not a script: it is empty"),
    ],
)
def test_a_wrong_axis_is_refused(project, axis, message):
    configure(project, {"S": axis})
    with pytest.raises(ci_lib.ConfigError) as caught:
        ci_lib.load(project.root / "ci.yaml")
    assert message in str(caught.value)
