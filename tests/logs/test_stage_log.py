from contextlib import closing

import pytest

from ci_lib.logs.listener import Listener
from ci_lib.logs.masking import Masker
from ci_lib.logs.stage_log import StageLog
from ci_lib.system import line_patterns
from tests.support.project import statuses

LONG = b"x" * 70_000
HUGE = b"x" * 2_200_000


class Screen(Listener):
    def __init__(self):
        self.shown = []

    def output(self, stage, lines):
        self.shown.append(lines)


@pytest.fixture
def screen():
    return Screen()


@pytest.fixture
def log(tmp_path, screen):
    with closing(StageLog("t", tmp_path / "t.log", Masker([]), screen)) as log:
        yield log


def test_every_byte_is_kept_and_the_last_line_is_ended(log, tmp_path):
    log.write(bytes(range(256)))
    log.note("passed")
    assert (tmp_path / "t.log").read_bytes() == bytes(range(256)) + b"\n--- passed\n"


def test_a_line_is_shown_once_it_is_whole(log, screen):
    log.write(b"one\ncaf\xc3")
    assert screen.shown == ["one\n"]
    log.write(b"\xa9\n")
    assert screen.shown == ["one\n", "café\n"]


def test_an_endless_line_is_shown_in_pieces(log, screen):
    for _ in range(3):
        log.write(LONG)
    assert screen.shown == [LONG.decode() + "\n"] * 3


@pytest.mark.parametrize(
    ("pattern", "reads", "matches"),
    [
        ("GPU Hang", [b"a\nGPU ", b"Hang"], True),
        ("^FAILED$", [b"a\r\n\x1b[31mFAILED\x1b[0m\r\n"], True),
        ("^FAILED", [b" 50%\rFAILED: gemm\n"], True),
        ("GPU Hang", [HUGE + b"GPU ", b"Hang\n"], True),
        ("^FAILED", [HUGE, b"FAILED\n"], False),
        ("^x{9}y", [HUGE + b"x" * 9 + b"y" * ((1 << 16) - 9), b"\n"], False),
        ("FAILED$", [HUGE + b"FAILED", b" no more\n"], False),
        ("FAILED$", [HUGE + b"FAILED", b"\n"], True),
        ("é FAILED", [HUGE + b"\xc3", b"\xa9 \x1b[3", b"1mFAILED"], True),
        (".*begin.*end", [b"begin", LONG, LONG, b"end"], True),
        ("^FAILED: a$", [b"\x1b]8;;file:///a\x07FAILED\x1b]8;;\x1b\\\x1b(B\x1b[m: a\r", b"\n"], True),
        ("^$", [b"a\r", b"\nb\r\n"], False),
        (r"GPU\sHang", [b"GPU\nHang\n"], False),
    ],
    ids=range(13),
)
def test_fail_on_sees_lines_as_a_reader_does(log, pattern, reads, matches):
    log.forbid([pattern])
    for data in reads:
        log.write(data)
    log.flush()
    assert (log.forbidden is not None) == matches


def test_fail_on_judges_the_output_and_not_the_script(project):
    stages = {
        "prints": {"run": "echo fine; echo 'check: wrong result' >&2", "fail_on": "wrong r"},
        "mentions": {"run": "true wrong result", "fail_on": "wrong r"},
    }
    run = project.configure(stages).run()
    assert statuses(run) == {"prints": "failed", "mentions": "passed"}
    assert run.stages["prints"].reason == "a log line matches fail_on 'wrong r': check: wrong result"


def test_a_match_stops_the_later_steps(project):
    steps = ["exec > >(sleep 0.3; cat); printf 'wrong result'", "echo published"]
    run = project.configure({"t": {"run": steps, "fail_on": "wrong result"}}).run()
    assert run.stages["t"].reason == "a log line matches fail_on 'wrong result': wrong result"
    assert "published" not in project.log("t")


@pytest.mark.parametrize("runtime", ["host", "docker"])
def test_a_line_that_a_server_keeps_inside_a_filter_still_fails_the_stage(project, runtime, request):
    image = request.getfixturevalue("image") if runtime == "docker" else None
    stage = {"image": image, "run": "exec > >(sed s/a/b/); sleep 9999 & echo wrong", "fail_on": "wrong"}
    assert project.configure({"t": stage}).run().stages["t"].reason == "a log line matches fail_on 'wrong': wrong"


def test_a_secret_does_not_hide_a_match_and_is_not_quoted(tmp_path):
    with closing(StageLog("t", tmp_path / "t.log", Masker([b"test", b"k" * 150]), Listener())) as log:
        log.forbid(["test failed"])
        log.write(b"k" * 150 + b" test failed\n")
    assert log.forbidden == "a log line matches fail_on 'test failed': **** **** failed"


def test_a_pattern_that_cannot_be_answered_is_a_fault_of_the_configuration(project, monkeypatch):
    monkeypatch.setattr(line_patterns, "_RESERVE_SECONDS", 0.05)
    stage = {"run": f"echo {'a' * 60}b", "fail_on": r"^(a|aa|a{3})+\1(?!a|b)"}
    result = project.configure({"t": stage}).run().stages["t"]
    assert (result.status, result.blame) == ("fault", "configuration")
    assert "of fail_on takes too long on a line of 61 characters" in result.reason


def test_fail_on_sees_a_line_in_utf16(log):
    log.forbid(["^FAILED$"])
    log.write("ok\nFAILED\n".encode("utf-16-le"))
    assert log.forbidden.endswith(": FAILED")


def test_a_note_hides_a_secret_that_a_quotation_has_cut(tmp_path, screen):
    with closing(StageLog("t", tmp_path / "t.log", Masker([b"open-sesame-1234"]), screen)) as log:
        log.note("the server said: ...sesame-1234 is wrong")
    assert screen.shown == ["--- the server said: ...**** is wrong\n"]
