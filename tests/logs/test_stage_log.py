from contextlib import closing

import pytest

from ci_lib.logs.listener import Listener
from ci_lib.logs.masking import Masker
from ci_lib.logs.stage_log import StageLog
from tests.support.project import statuses

LONG = b"x" * 70_000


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
        ("GPU Hang", [LONG + b"GPU ", b"Hang\n"], True),
        ("^FAILED", [LONG, b"FAILED\n"], False),
        ("FAILED$", [LONG + b"FAILED", b" no more\n"], False),
        ("FAILED$", [LONG + b"FAILED", b"\n"], True),
        (r"GPU\sHang", [b"GPU\nHang\n"], False),
    ],
    ids=range(8),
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
