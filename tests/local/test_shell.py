"""Shells, through a pseudo-terminal."""

import subprocess

import pytest

from tests.support.gpus import fake_tool, path_with, rocminfo_text
from tests.support.project import CI_LIB, read_run, statuses
from tests.support.terminal import Terminal

BUILD = {"run": "mkdir -p tree/opt; echo from-the-deb > tree/opt/lib", "packages": {"lib": {"tree": "tree"}}}


@pytest.fixture(params=["host", "container"])
def defaults(request):
    """Return the pipeline's `defaults`: once for stages on the host, and once for stages in a container."""
    if request.param == "host":
        return {}
    return {"image": request.getfixturevalue("image")}


def test_a_shell_has_the_stages_packages_and_variables_and_a_real_terminal(project, defaults):
    test = {"install": "lib", "after": "lint", "env": {"WORD": "it's"}, "run": "echo step$((20 + 1))", "timeout": "20s"}
    project.configure({"lint": {"run": "exit 1"}, "build": BUILD, "test": test}, defaults=defaults)

    with Terminal(project, "shell", "test") as terminal:
        terminal.expect("[test] workspace")
        terminal.type('echo "$(cat "$CI_PREFIX/opt/lib") $WORD $CI_STAGE"; stty size; step-1\n')
        terminal.expect("from-the-deb it's test\r\n30 100\r\nstep21")
        terminal.resize(41, 77)
        terminal.type(
            'until [ "$(stty size)" = "41 77" ]; do sleep 0.1; done; sh -c "echo asleep$((1 + 1)); exec sleep 300"\n'
        )
        terminal.expect("asleep2")
        terminal.type("\x03")
        terminal.expect("^C")
        terminal.type("echo status$?; sleep 300 & exit\n")
        terminal.expect("status130")
        assert terminal.wait() == 0

    assert statuses(read_run(project.newest)) == {"lint": "skipped", "build": "passed", "test": "skipped"}
    assert not project.latest.exists()


def test_it_is_the_stages_user(project, image):
    project.configure({"test": {"image": image, "container": {"user": "nobody"}, "run": "true"}})

    with Terminal(project, "shell", "test") as terminal:
        terminal.expect("[test] workspace$ ")
        terminal.type("echo is-$(id -un); exit\n")
        terminal.expect("is-nobody")
        assert terminal.wait() == 0


@pytest.mark.parametrize(("arch", "message"), [("gfx90a", "card=1."), ("gfx942", "the shell opens without a GPU")])
def test_it_has_the_leased_gpu_or_says_that_it_has_none(project, tmp_path, arch, message):
    tools = fake_tool(tmp_path / "bin", "rocminfo", rocminfo_text("gfx908", "gfx90a"))
    project.configure({"test": {"gpu": {"vendor": "amd", "arch": arch}, "secrets": {"TOKEN": "t"}, "run": "true"}})

    with Terminal(project, "shell", "test", PATH=path_with(tools)) as terminal:
        terminal.expect("[test] workspace")
        terminal.type("echo card=$ROCR_VISIBLE_DEVICES.; exit\n")
        assert terminal.wait() == 0

    assert message in terminal.seen
    assert "without the secrets TOKEN" in terminal.seen


def test_any_amount_of_commands_can_be_piped_in(project, defaults):
    project.configure({"test": {"run": "true"}}, defaults=defaults)

    done = subprocess.run(
        [*CI_LIB, "shell", "test"],
        cwd=project.root,
        input=(b"# " + b"x" * 70 + b"\n") * 2000 + b"echo $((6 * 7))\n",
        capture_output=True,
    )

    assert (done.returncode, b"42\r\n" in done.stdout) == (0, True)


@pytest.mark.parametrize("keys", [{"run": "echo left > state; exit 1"}, {"run": "echo left > state", "junit": "*.xml"}])
def test_shell_on_failure_opens_where_the_stage_stopped_and_the_stage_stays_failed(project, keys):
    project.configure({"good": {"run": "true"}, "bad": keys})

    with Terminal(project, "run", "--shell-on-failure") as terminal:
        terminal.expect("[bad] workspace")
        terminal.type("""echo "<testsuite><testcase name='a'/></testsuite>" > a.xml; echo $(cat state)-over; exit\n""")
        terminal.expect("left-over")
        assert terminal.wait() == 1

    assert statuses(project.result()) == {"good": "passed", "bad": "failed"}


def test_a_stage_with_several_cells_asks_for_one(project):
    done = project.configure({"test": {"matrix": {"A": [1, 2]}, "run": "true"}}).cli("shell", "test")
    assert (done.returncode, "name one of test.1, test.2" in done.stdout) == (2, True)
