"""What holds for every format."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_lib.config.benchmarks import Benchmark, Metric
from ci_lib.errors import UsageError
from ci_lib.perf.formats import FORMATS, Reading, ResultFile, guess_format, read_case, read_results, read_rows

LOG = "Best configuration parameters:\nname: K\navg_time: 2\ntflops: 3\nGB/s: 4\n"
# Fragments of every format, from which random logs are put together.
PIECES = [
    *LOG.splitlines(keepends=True),
    *("\n", "\r", "\0", "\x1b[", ",", ";", '"', "[", "]", "}", "0", "1.5", "nan", "t", "t=", "t\n", "é", "BENCH"),
    *("Perf: ", "Best Perf: ", "1 ms, 2 GB/s", "a: dim 1, lengths {", "max err:", "what():", "terminate called "),
    *("[a|b|c] b:1", "a, elapsedMs, Result\n", "HIP_R, ", "Load audio:", "Latency: 1 s", "a: PASSED"),
    *('{"benchmarks": [', '{"name": "a"}', "==== implementation a ====\n", "SQLite format 3\0"),
]


def benchmark(format, **keys):
    """Return a benchmark in this format, with one metric called `t` if the format needs any."""
    if format == "regex":
        metrics = {"t": {"pattern": "t=(.*)", "better": "lower"}}
    elif format == "csv":
        metrics = {"t": {"better": "lower"}}
    else:
        metrics = {}
    return Benchmark(run="x", format=format, metrics=metrics, **keys)


def log_with_lines_like(template):
    """Return LOG with each of its lines put in the template's braces."""
    return "".join(template.format(line) for line in LOG.splitlines()).encode()


@pytest.mark.parametrize(
    "content",
    [
        *(LOG.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        log_with_lines_like("{}\r\n"),
        log_with_lines_like("{}\r"),
        LOG.replace(" ", "\xa0").encode(),
        log_with_lines_like("\x1b[1;32m{}\x1b[0m\n"),
        log_with_lines_like("[2026-01-02T03:04:05.678Z] {}\n"),
        log_with_lines_like("03:04:05  {}\n"),
        b"\xff\x80 bad bytes\n" + LOG.encode().rstrip(),
        b"x" * 3_000_000 + b"\n" + LOG.encode(),
    ],
    ids=range(12),
)
def test_a_log_reads_the_same_however_it_was_kept(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    [row] = read_rows("ckprofiler", tmp_path / "log")
    assert [reading.value for reading in row.readings] == [2, 3, 4]
    assert guess_format(tmp_path / "log") == "ckprofiler"


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("format", FORMATS)
def test_no_output_is_a_failure(tmp_path, format, timed):
    (tmp_path / "log").touch()
    [row] = read_case(benchmark(format, timed=timed), tmp_path / "log")
    assert row.failure.startswith("no results")


def test_any_content_gives_rows_with_unique_names_and_one_outcome(tmp_path):
    benchmarks = [benchmark(format) for format in FORMATS]

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.lists(st.sampled_from(PIECES), max_size=20))
    def check(pieces):
        (tmp_path / "log").write_bytes("".join(pieces).encode())
        for candidate in benchmarks:
            rows = read_case(candidate, tmp_path / "log")
            assert len({row.name for row in rows}) == len(rows) > 0
            assert all(bool(row.readings) + bool(row.skipped) + bool(row.failure) == 1 for row in rows)

    check()


def test_metrics_adjust_a_format_and_a_tolerance_gates(tmp_path):
    (tmp_path / "log").write_text(LOG)
    [row] = read_rows("ckprofiler", tmp_path / "log", {"ms": Metric(tolerance="5%", unit="msec")})
    assert row.readings[0] == Reading("ms", 2, "msec", "lower", gated=True, tolerance=0.05)


def test_a_good_repeat_does_not_hide_a_bad_one(tmp_path):
    (tmp_path / "log").write_text(LOG + LOG.replace("3", "0") + LOG)
    [row] = read_results("ckprofiler", tmp_path / "log")
    assert (row.failure, row.readings) == ("tflops is 0, but a measurement must be above zero", ())


def test_result_files_replace_the_output_except_for_its_failures(tmp_path):
    output = tmp_path / "log"
    results = tmp_path / "results"
    case = benchmark("regex", result_files=["results"])
    results.write_text("t=2\n")
    output.write_text("t=1\n")
    assert read_case(case, output, [ResultFile(results)])[0].readings[0].value == 2
    assert read_case(case, output)[0].failure == "no results: the case wrote nothing that matches results"
    output.write_text("Segmentation fault\n")
    assert read_case(case, output, [ResultFile(results)])[0].failure == "crashed: Segmentation fault"


def test_a_missing_file_is_a_usage_error_but_fails_a_case(tmp_path):
    with pytest.raises(UsageError, match="cannot read"):
        list(read_rows("rpp", tmp_path / "gone"))
    assert "cannot read" in read_case(benchmark("rpp"), tmp_path / "gone")[0].failure


def test_unknown_text_has_no_format(tmp_path):
    (tmp_path / "log").write_text("name,ms\na,1\n")
    assert guess_format(tmp_path / "log") is None
