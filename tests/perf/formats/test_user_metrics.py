"""The formats whose metrics the user defines: regex and csv."""

import pytest

from ci_lib.config.benchmarks import Benchmark
from ci_lib.perf.formats import read_case

CLEAN = "name,M,alpha,time (ms)\ncafé,1024,0.5,1.234\nconv,64,2,1234.5\n"
TIME = {"ms": {"pattern": "time", "better": "lower"}}
TRAINING = {
    "top1": {"pattern": r"\* +Acc@1 (\S+)", "better": "higher", "min": "70"},
    "loss": {"pattern": r"Loss ([\d.]+) ", "better": "lower", "max": "9"},
    "speed": {"pattern": r"per second: +(\S+)", "better": "higher"},
}


@pytest.fixture
def read(tmp_path):
    """A function that returns the rows of a case whose output is this text, or these bytes."""
    output = tmp_path / "output"

    def read(format, content, metrics):
        if isinstance(content, str):
            content = content.encode()
        output.write_bytes(content)
        return read_case(Benchmark(run="x", format=format, metrics=metrics), output)

    return read


def values(rows):
    """Return each row's failure, or else its values, by its name."""
    outcomes = {}
    for row in rows:
        outcomes[row.name] = row.failure or [reading.value for reading in row.readings]
    return outcomes


def training(*epochs):
    """Return the log of a training, each of whose epochs is a loss and an accuracy."""
    lines = [f"Loss {loss} Acc@1 1\n *   Acc@1 {top1}\n" for loss, top1 in epochs]
    return "".join(lines) + "per second:  900\n"


def test_bounds_judge_the_last_epoch_and_keep_a_metric_from_the_gate(read):
    [row] = read("regex", training((20, 0), (0, 75.5)), TRAINING)
    readings = {reading.metric: (reading.value, reading.gated) for reading in row.readings}
    assert readings == {"loss": (0, False), "top1": (75.5, False), "speed": (900, True)}


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        (training((1, 80), (1, 69.9)), "top1 is 69.9, below the minimum of 70"),
        (training((10, 80)), "loss is 10, above the maximum of 9"),
        (training((1, 80), ("nan", 80), (1, 80)), "loss is nan, which is not a finite number"),
        (training((1, "n/a")), "top1 is 'n/a', which is not a number"),
        (training(), "no value for 'top1', 'loss'; the output has speed"),
        (training((1, 80)) + "Segmentation fault\n", "crashed: Segmentation fault"),
    ],
)
def test_a_bad_training_fails_with_its_cause(read, text, failure):
    assert values(read("regex", text, TRAINING)) == {"": failure}


@pytest.mark.parametrize(("take", "value"), [(None, 9), ("last", 9), ("best", 1), ("median", 4)])
def test_take_reduces_repeats(read, take, value):
    metrics = {"t": {"pattern": r"^t=(\d+)$", "better": "lower", "take": take}}
    assert values(read("regex", "t=4\nt=1\nt=9\n", metrics)) == {"": [value]}


@pytest.mark.parametrize("flags", ["", "(?i)"])
def test_a_group_called_name_names_the_result(read, flags):
    metrics = {"t": {"pattern": rf"{flags}(?P<name>\w+) took\s+(\S+)", "better": "lower"}}
    assert values(read("regex", "a took 1\nb took 2\nc took\n3\n", metrics)) == {"a": [1], "b": [2]}


@pytest.mark.parametrize("pattern", [r"t=([\d.]+)", r"([\d.]+) s"])
def test_half_a_number_is_refused(read, pattern):
    [row] = read("regex", "t=4e-05 s\n", {"t": {"pattern": pattern, "better": "lower"}})
    assert "only a part of the number" in row.failure


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234,5", "1.234,5"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace(",", " , ").replace("\n", ",,\r\n\r\n"),
        "Kernel time by size\n\n" + CLEAN,
        "time of each kernel,,,\n" + CLEAN + CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
    ],
)
def test_csv_reads_the_same_however_it_was_saved(read, content):
    assert values(read("csv", content, TIME)) == {"café m=1024 alpha=0.5": [1.234], "conv m=64 alpha=2": [1234.5]}


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        # To a detector of encodings, these bytes look more like prose as Windows-1252 than as UTF-8.
        (["矩阵", "μs"], "utf-8"),
        (["矩阵", "μs"], "utf-16"),
        (["Größe ±3 °C", "“€”"], "cp1252"),
        (["é"], "cp1252"),
    ],
)
def test_a_short_csv_keeps_its_names_in_any_encoding(read, names, encoding):
    text = "name,time\n" + "".join(f"{name},1\n" for name in names)
    assert [row.name for row in read("csv", text.encode(encoding), TIME)] == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('name,time\na,"1,234"\n', "thousands mark"),
        ("name;time\na;1.234\n", "thousands mark"),
        ("name,time\na,1,5\n", "line 2 has 3 fields"),
        ("name,time\na,\n", "ms is empty"),
        ("name,time\na,3 us\n", "'3 us', which is not a number"),
        ("name,cpu time,gpu time\na,1,2\n", "several columns: 'cpu time', 'gpu time'"),
        ("name,speed\na,1\n", "no header has a column for each of ms"),
        ("name,time\n", "no results"),
        ("name,time\na,0\n", "above zero"),
    ],
)
def test_unclear_csv_is_refused(read, text, cause):
    [row] = read("csv", text, TIME)
    assert cause in row.failure


def test_a_csv_name_leaves_out_what_changes_between_runs(read):
    text = "when,pid,device_id,name,S,TFlops,time,spread\n2026-01-02T03:04:05Z,77,1,conv,3,9.5,2,0.1\n"
    assert values(read("csv", text, TIME)) == {"conv s=3": [2]}


PAIRED = {
    "rate": {"pattern": r"(?P<name>\w+) rate (\S+)", "better": "higher"},
    "psnr": {"pattern": r"(?P<name>\w+) psnr (\S+)", "better": "higher", "min": "30"},
}


def test_a_result_must_have_the_metrics_that_others_have_beside_its_own(read):
    text = "jpeg rate 5\npng rate 7\njpeg psnr 41\n"
    assert values(read("regex", text, PAIRED))["png"].startswith("no value for 'psnr', which other results have")
    excused = PAIRED | {"psnr": PAIRED["psnr"] | {"optional": True}}
    assert values(read("regex", text, excused)) == {"jpeg": [5, 41], "png": [7]}
    assert "no value for 'psnr'" in values(read("regex", "png rate 7\n", excused))[""]


def test_results_that_share_no_metric_are_of_different_kinds(read):
    assert values(read("regex", "encode rate 5\nimage psnr 41\n", PAIRED)) == {"encode": [5], "image": [41]}


@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        (r"t=(\d+)", "t=12.5"),
        (r"(\d+) s", "12.5 s"),
        (r"t=([\d.]+)", "t=1,234.5"),
        (r"([\d.]+) s", "1,234.5 s"),
        (r"([\d.]+) s", "t -3 s"),
    ],
)
def test_a_number_is_not_cut_at_a_mark_or_a_sign(read, pattern, line):
    [row] = read("regex", f"{line}\n", {"t": {"pattern": pattern, "better": "lower"}})
    assert "only a part of the number" in row.failure


@pytest.mark.parametrize(("pattern", "line"), [(r"t=(\d+)", "t=12."), (r"t=(\d+)", "t=12,5"), (r"(\d+),\d+", "12,500")])
def test_punctuation_after_a_number_is_no_part_of_it(read, pattern, line):
    assert values(read("regex", f"{line}\n", {"t": {"pattern": pattern, "better": "lower"}})) == {"": [12]}


def test_a_pattern_that_ignores_case_sees_a_nan_too(read):
    [row] = read("regex", "LOSS 2\nLOSS NaN\n", {"loss": {"pattern": r"(?i)loss ([\d.]+)", "better": "lower"}})
    assert "not a finite number" in row.failure


@pytest.mark.parametrize(("format", "text"), [("regex", "{}!=\nab=2\n"), ("csv", "{}!,ab=2\nx,2\n")])
def test_a_pattern_that_would_backtrack_for_ever_is_answered(read, format, text):
    [row] = read(format, text.format("a" * 200), {"t": {"pattern": r"^(?:\w+\w*)+=(\d+)$", "better": "lower"}})
    assert row.readings[0].value == 2
