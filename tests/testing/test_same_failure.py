"""Which differences between two failures of a test count."""

import pytest

from ci_lib.results.tests import TestResult, TestStatus
from ci_lib.testing.capture import Capture
from ci_lib.testing.failure_lines import EditedFiles
from ci_lib.testing.model import Outcome
from ci_lib.testing.same_failure import Failure, difference


def failure(output, commit=None):
    capture = Capture([])
    for line in output.splitlines():
        capture.add_line(line)
    outcome = capture.complete(Outcome(TestStatus.FAILED))
    texts = {"output": outcome.output, "error_lines": outcome.error_lines}
    result = TestResult(suite="all", id="t", status=TestStatus.FAILED, cause="failure", **texts)
    return Failure.of(result, commit, EditedFiles.of(["src/gemm.cpp.in", "t.py"]))


@pytest.mark.parametrize(
    ("own", "base"),
    [
        ("freed twice at 0x55d0c0ffee10", "freed twice at 0x7f3a00112230"),
        ("gemm.cpp:41: Failure", "gemm.cpp:57: Failure"),
        ('File "t.py", line 3, in f', 'File "t.py", line 9, in f'),
        ("Perf: 0.12 ms, 31.5 TFlops, 800 GB/s", "Perf: 0.4 ms, 9 TFlops, 2.1e+02 GB/s"),
        ("2027-01-02T10:11:12.5 wrong", "2027-01-03T09:00:00.1 wrong"),
        ("no /tmp/pytest-of-ci/pytest-3/t0/a", "no /tmp/pytest-of-ci/pytest-4/t0/a"),
        ("in /a/.ci-lib/work/0a1b/stages/build/workspace/x", "in /b/c/.ci-lib/work/ff00/stages/build/workspace/x"),
        (f"/tmp/{'0a' * 16:_<100}/0a0_build/workspace/x.cpp", "/tmp/ff1b__build/workspace/x.cpp"),
        ("[ RUN      ] G.New\n[       OK ] G.New (1 ms)\nwrong", "wrong"),
        ("/my job_PR-1/.ci-lib/work/0a/stages/a/workspace/x", "/my job_main/.ci-lib/work/ff/stages/a/workspace/x"),
        ("==41==ERROR: at 0x602000000014", "==977==ERROR: at 0x502000000034"),
        ("#2 0x4011a6 in f (/x+0x11a6) (BuildId: 0abc)", "#2 0x4012f0 in f (/x+0x12f0) (BuildId: def1)"),
        ("wrong\ntest cases: 3 | 2 passed | 1 failed", "wrong\ntest cases: 2 | 1 passed | 1 failed"),
        ("wrong\nBest Perf: 1 ms, GemmXdl<256, 128>", "wrong\nBest Perf: 2 ms, GemmDl<64>"),
        ("collected 9 items\nt.py ..F [ 33%]\nu.py .Fatal Python error", "collected 1 item\nu.py Fatal Python error"),
        ("first\nsecond", "second\n\n  first"),
    ],
)
def test_what_differs_between_any_two_runs_does_not_count(own, base):
    assert difference(failure(own), [failure(base)]) is None


@pytest.mark.parametrize(
    ("own", "base"),
    [
        ("got 0x10", "got 0x20"),
        ("got 0x7fc00000", "got 0x3f800000"),
        ("got 0x7ff8000000000000", "got 0x3ff0000000000000"),
        ("wrong for n 2 h 14", "wrong for n 4 h 14"),
        ("wrong for r=3 s=1", "wrong for r=5 s=1"),
        ("conv.cpp:41: Failure", "conv.cpp:57: Failure"),
        ("[ RUN      ] G.A", "[ RUN      ] G.A\n[       OK ] G.A (0 ms)\n[ RUN      ] G.B"),
        ("max err: 0.5", "max err: 0.001"),
        ("size M:128", "size M:256"),
        ("wrong for fp16s", "wrong for fp32s"),
        ("[  FAILED  ] G.A\n[  FAILED  ] G.B", "[  FAILED  ] G.A"),
        ("step one", "step one\nstep two"),
        ("wrong\nwrong", "wrong"),
    ],
)
def test_any_other_difference_counts(own, base):
    assert difference(failure(own), [failure(base)])


def test_each_build_may_print_its_own_commit():
    own = failure("version 1.2+5.gabcdef1", commit="abcdef1" + "0" * 33)
    base = failure("version 1.2+4.g1234567", commit="1234567" + "0" * 33)
    assert difference(own, [base]) is None


def test_what_stands_next_to_the_commit_counts():
    own = failure('{"commit":"abcdef1","got":6}', commit="abcdef1" + "0" * 33)
    base = failure('{"commit":"1234567","got":5}', commit="1234567" + "0" * 33)
    assert difference(own, [base])


@pytest.mark.parametrize(
    ("own", "is_same"),
    [
        ("case 1 is off by -0.3", True),
        ("case 2 is off by 0.3", False),
        ("case 1 is off by 0.3\ncase 1 is off by 0.4", False),
        ("case 1 is off by 3e+30", False),
    ],
)
def test_a_number_that_varies_excuses_nothing_else_in_its_line(own, is_same):
    base_runs = [failure("case 1 is off by 0.1"), failure("case 1 is off by 0.2")]
    assert (difference(failure(own), base_runs) is None) == is_same


def test_the_bytes_of_a_parameter_may_vary():
    own, *base_runs = (failure(f"GetParam() = 4-byte object <{data}>") for data in ("A0-3F 00", "10-C2 00", "5E-77 00"))
    assert difference(own, base_runs) is None


def test_only_the_numbers_that_vary_on_the_base_are_taken_for_chance():
    base_runs = [failure("seed 1\ngot 5"), failure("seed 2\ngot 5")]

    assert difference(failure("seed 3\ngot 5"), base_runs[:1]).is_only_in_numbers
    assert difference(failure("seed 3\ngot 5"), base_runs) is None
    assert "'got 5' there, and not 'got 6'" in difference(failure("seed 3\ngot 6"), base_runs).description


def long_failure(wrong_instances, padding=" ", ending="done"):
    verdicts = dict.fromkeys(wrong_instances, "Error: wrong")
    lines = [f"instance {number}:{padding}{verdicts.get(number, 'right')}" for number in range(5_000)]
    return failure("\n".join([*lines, ending]))


@pytest.mark.parametrize("wrong_instances", [[2_000], range(0, 5_000, 2)], ids=["few errors", "many errors"])
def test_a_long_output_is_compared_wherever_it_was_cut(wrong_instances):
    base = long_failure(wrong_instances)

    assert difference(long_failure(wrong_instances, padding="    "), [base]) is None
    assert difference(long_failure(wrong_instances, ending="cut short"), [base])
    assert difference(long_failure([*wrong_instances, 2_501]), [base])
