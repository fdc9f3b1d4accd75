"""Standard error spoils no result, and yet what only it holds is not lost."""

from functools import partial

import pytest

from tests.perf.formats.cases import read_output

METRICS = {
    "speed": {"pattern": r"(?P<name>\w+) speed (\S+)", "better": "higher"},
    "rss": {"pattern": r"rss=(\S+)", "better": "lower"},
}
BEST = "Best Perf: 1 ms, 2 TFlops, 3 GB/s, K\n"


@pytest.fixture
def read(tmp_path):
    return partial(read_output, tmp_path)


@pytest.mark.parametrize(
    ("output", "errors"),
    [
        ("", "a speed 1\nb speed 2\nrss=3\n"),
        ("a speed 1\nb speed 2\n", "rss=3\n"),
        ("a speed 1\nrss=3\n", "b speed 2\n"),
        ("a speed 1\nb speed 2\nrss=3\n", "warning: fan speed unknown\n"),
    ],
)
def test_results_count_on_either_stream(read, output, errors):
    case = read("regex", output, errors, metrics=METRICS)
    assert (case.judged, case.failure, case.warning) == ({"a": [1], "b": [2], "": [3]}, "", "")


def test_standard_output_wins_with_a_warning(read):
    case = read("regex", "a speed 1\nrss=3\n", "limit: rss=900\n", metrics=METRICS)
    assert case.judged == {"a": [1], "": [3]}
    assert "both streams have a value for rss" in case.warning


@pytest.mark.parametrize(
    ("errors", "cause"),
    [("rss=3\na speed nan\n", "nan"), ("rss=3\nrss=?\n", "not a number"), ("rss=3\nMemory access fault\n", "crashed")],
)
def test_bad_news_on_standard_error_fails(read, errors, cause):
    assert cause in read("regex", "a speed 1\n", errors, metrics=METRICS).failure


def test_a_wrong_answer_on_standard_error_takes_the_measurement_away(read):
    case = read("ckprofiler", f" N = 1 C = 2 D = 3 H = 4 W = 5 : {BEST[11:]}", "Error: Incorrect results!\n")
    assert case.judged == {}
    assert "verification failed" in case.failure


@pytest.mark.parametrize("other", ["", "note: time is short\nsee the manual, page 3\n"])
def test_a_table_is_read_from_whichever_stream_has_it(read, other):
    table = "name,time\na,1\n"
    for output, errors in (table, other), (other, table):
        case = read("csv", output, errors, metrics={"time": {"pattern": "time", "better": "lower"}})
        assert (case.judged, case.failure, case.warning) == ({"a": [1]}, "", "")
