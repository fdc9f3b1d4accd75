"""Which differences between two failures of a test count."""

import pytest

from ci_lib.results.tests import TestResult, TestStatus
from ci_lib.testing.excerpt import Excerpt
from ci_lib.testing.same_failure import Failure, difference


def failure(output, commit=None):
    result = TestResult(suite="all", id="t", status=TestStatus.FAILED, cause="failure", output=output)
    return Failure.of(result, commit)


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
        ("[ RUN      ] G.New\n[       OK ] G.New (1 ms)\nwrong", "wrong"),
        ("first\nsecond", "second\n\n  first"),
    ],
)
def test_what_differs_between_any_two_runs_does_not_count(own, base):
    assert difference(failure(own), [failure(base)]) is None


@pytest.mark.parametrize(
    ("own", "base"),
    [
        ("got 0x10", "got 0x20"),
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


def test_only_the_numbers_that_vary_on_the_base_are_taken_for_chance():
    base_runs = [failure("seed 1\ngot 5"), failure("seed 2\ngot 5")]

    assert difference(failure("seed 3\ngot 5"), base_runs[:1]).is_only_in_numbers
    assert difference(failure("seed 3\ngot 5"), base_runs) is None
    assert "'got 5' there, and not 'got 6'" in difference(failure("seed 3\ngot 6"), base_runs).description


def test_a_long_output_is_compared_wherever_it_was_cut():
    def long_failure(padding, ending):
        excerpt = Excerpt()
        for number in range(5_000):
            excerpt.add(f"instance {number}:{padding} done\n")
        excerpt.add(ending)
        return failure(str(excerpt))

    base = long_failure(" ", "error: A")
    assert difference(long_failure("    ", "error: A"), [base]) is None
    assert difference(long_failure("    ", "error: B"), [base])
