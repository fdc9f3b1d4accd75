"""The formats of hipTensor, RPP, dpbench, Whisper and Google Benchmark. All output here is synthetic."""

import json
import sqlite3
from contextlib import closing

import pytest

from ci_lib.config.benchmarks import Benchmark
from ci_lib.perf.formats import ResultFile, guess_format, read_case

PERMUTATION = "TypeIn, Operators      , LogLevel, Lengths, Alpha, elapsedMs, TFlops/s, TotalBytes, Result\n"
RUNNING = "Running {} 100 times (each time with a batch size of 8 images) and computing mean statistics...\n"
TIMES = "max,min,avg wall times in ms/batch = 3,1,2\n"
AUDIO = "Load audio: /tmp/17/a.mp3\nLatency: 4e-05 s\nThroughput: 25000 qps\n"
MODEL = "Evaluating ONNX Runtime...\nLatency: 0.5 s\nThroughput: 2 qps\n"


def outcome_of(row):
    """Return a row's failure, the word "skipped", or the values that the gate judges."""
    if row.failure:
        return row.failure
    if row.skipped:
        return "skipped"
    return [reading.value for reading in row.readings if reading.gated]


@pytest.fixture
def read(tmp_path):
    """A function that reads a case's output and result files, and returns each result's outcome by its name.

    It also checks that the format can be guessed.
    """

    def read(format, text, files=(), **keys):
        output = tmp_path / "output"
        output.write_text(text)
        if files:
            keys["result_files"] = ["*"]
        file_with_results = files[0] if files else output
        assert guess_format(file_with_results) == format
        benchmark = Benchmark(run="x", format=format, **keys)
        result_files = [ResultFile(path) for path in files]
        return {row.name: outcome_of(row) for row in read_case(benchmark, output, result_files)}

    return read


def permutation(size, rest, level="HIPTENSOR_LOG_LEVEL_OFF"):
    """Return a row for the header PERMUTATION. Like the real ones, it has one field more than that."""
    return f"HIP_R_32F, HIPTENSOR_OP_SQRT, HIPTENSOR_OP_IDENTITY, {level}, [[{size}, 6], [3]], [ 1 ], {rest}\n"


def test_hiptensor_rows_are_aligned_from_the_right(read):
    text = PERMUTATION + permutation(1, "0.25, inf, 9, BENCH") + "[12][2024-01-01 10:00:00][hipTensor][Perf][f] a, b\n"
    text += permutation(2, "n/a, n/a, n/a, SKIPPED") + permutation(3, "0, 0, 9, FAILED")
    text += permutation(4, "0, 0, 9, PASSED") + permutation(1, "0.75, 1, 9, BENCH", level="7")
    name = "R_32F OP_SQRT OP_IDENTITY [[{},6],[3]] [1]".format
    assert read("hiptensor", text) == {
        name(1): [0.5],
        name(2): "skipped",
        name(3): "hipTensor marks it FAILED",
        name(4): "ms is 0, but a measurement must be above zero",
    }


def test_hiptensor_problems_that_differ_only_in_the_spaces_of_a_list_are_no_repeats(read):
    text = "TypeIn, LogLevel, Lengths, ElapsedMs, GBytes/s, Result\n"
    for lengths, milliseconds in ("[1 23]", 1), ("[12 3]", 5), ("[1 23]", 2):
        text += f"HIPTENSOR_R_32F, HIPTENSOR_LOG_LEVEL_OFF, {lengths} , {milliseconds}, 9, BENCH\n"
    assert read("hiptensor", text) == {"R_32F [123]": [1.5], "R_32F [123] #2": [5]}


def test_a_hiptensor_row_that_is_cut_short_fails(read):
    assert "cut short" in read("hiptensor", PERMUTATION + permutation(1, "0.2"))[""]


def test_a_hiptensor_header_with_more_after_it_is_refused(read):
    text = PERMUTATION.replace("Result", "Result, a, b") + permutation(1, "0.2, 1, 9, BENCH")
    assert "cannot be aligned" in read("hiptensor", text)[""]


def test_rpp_tells_an_unimplemented_variant_from_a_crashed_one(read):
    text = RUNNING.format("a") + TIMES + RUNNING.format("b") + "Returned non-zero exit status : 250\n"
    text += RUNNING.format("c") + "Returned non-zero exit status : -11\n" + RUNNING.format("d") + "d: FAILED\n"
    assert read("rpp", text + "a\t3\t1\t2\nFAILED! 2/3 outputs are matching\n") == {
        "a": [2],
        "b": "skipped",
        "c": "Returned non-zero exit status : -11",
        "d": "verification failed: d: FAILED",
        "": "verification failed: FAILED! 2/3 outputs are matching",
    }


def test_a_crash_in_the_closing_list_of_rpp_belongs_to_the_variant_that_it_names(read):
    crash = "a - Returned non-zero exit status : -11  ( SIGSEGV )"
    text = RUNNING.format("a") + RUNNING.format("b") + TIMES + RUNNING.format("c") + f"{crash}\n"
    outcomes = read("rpp", text)
    assert "exit status : -11" in outcomes.pop("a")
    assert outcomes == {"b": [2], "c": "skipped"}


def test_untimed_rpp_passes_on_its_verdicts(read):
    assert read("rpp", RUNNING.format("a") + "a: PASSED\n", timed=False) == {"a": []}


def dpbench_database(folder, runs, results):
    """Write a database like dpbench's. A result is its run, implementation, state, validation and median time."""
    # These characters have a meaning in the URI that SQLite is given.
    path = folder / "results #1?.db"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE runs (id INTEGER PRIMARY KEY)")
        db.execute(
            "CREATE TABLE results (id INTEGER PRIMARY KEY, run_id, benchmark, implementation, error_state, validated,"
            " problem_preset, median_exec_time, min_exec_time, max_exec_time)"
        )
        db.executemany("INSERT INTO runs VALUES (?)", [(run,) for run in runs])
        db.executemany("INSERT INTO results VALUES (NULL, ?, 'knn', ?, ?, ?, 'S', ?, 1, 99)", results)
    return path


def test_dpbench_gives_its_latest_run_and_the_failures_of_its_output(read, tmp_path):
    results = [
        (1, "old", "Success", "Success", 5),
        (2, "numpy", "Success", "Success", 7),
        (2, "python", "Unimplemented", "Fail", 0),
        (2, "sycl", "Failed Execution", "Fail", 0),
        (2, "numba", "Success", "Fail", 3),
    ]
    path = dpbench_database(tmp_path, [1, 2], results)
    before = path.read_bytes()
    assert read("dpbench", "ERROR:root:Could not find framework for dpnp implementation\n", [path]) == {
        "": "Could not find framework for dpnp implementation",
        "knn/numpy": [7],
        "knn/python": "skipped",
        "knn/sycl": "dpbench says: Failed Execution",
        "knn/numba": "verification failed",
    }
    assert path.read_bytes() == before


def test_only_its_log_excuses_a_failure_of_dpbench(read, tmp_path):
    log = "==== Benchmark K (knn) ====\n"
    messages = {"sycl": "Expected failure", "dpnp": "Core dump", "numba": "Expected failure"}
    for implementation, message in messages.items():
        log += f"==== implementation {implementation} ====\nerror states: ErrorCodes.FAILED_EXECUTION\n"
        log += f"error msg: {message}\n"
    log += "==== Benchmark Another (pca) ====\n==== implementation dpnp ====\nerror msg: Expected failure\n"
    states = {"sycl": "Failed Execution", "dpnp": "Failed Execution", "numba": "Failed Validation"}
    path = dpbench_database(tmp_path, [1], [(1, name, state, "Fail", 0) for name, state in states.items()])

    assert read("dpbench", log, [path]) == {
        "knn/sycl": "skipped",
        "knn/dpnp": "dpbench says: Failed Execution",
        "knn/numba": "dpbench says: Failed Validation",
    }
    assert read("dpbench", log)["knn/sycl"] == "skipped"
    assert read("dpbench", "", [path])["knn/sycl"] == "dpbench says: Failed Execution"


def test_an_older_dpbench_run_does_not_stand_in_for_an_empty_one(read, tmp_path):
    path = dpbench_database(tmp_path, [1, 2], [(1, "old", "Success", "Success", 5)])
    assert read("dpbench", "", [path]) == {"": f"{path.name}: no results"}


def test_dpbench_without_validation_is_measured(read, tmp_path):
    assert read("dpbench", "", [dpbench_database(tmp_path, [1], [(1, "numpy", "Success", "Fail", 5)])]) == {
        "knn/numpy": [5]
    }


def test_a_damaged_dpbench_database_fails(read, tmp_path):
    path = dpbench_database(tmp_path, [1], [])
    path.write_bytes(path.read_bytes()[:200])
    assert "cannot read dpbench's database" in read("dpbench", "", [path])[""]


def test_the_dpbench_log_names_results_as_the_database_does(read):
    text = "Traceback (most recent call last):\n===== Benchmark K (nearest) (knn) =====\n"
    text += "===== implementation numpy =====\n"
    for statistic, nanoseconds in ("max", 9), ("min", 1), ("median", 7):
        text += f"{statistic} execution times: 1ms ({nanoseconds} ns)\n"
    text += "===== implementation python =====\nerror msg: Not implemented\n===== implementation sycl =====\n"
    assert read("dpbench", text) == {
        "knn/numpy": [7],
        "knn/python": "skipped",
        "knn/sycl": "it ended without a result",
    }


def test_whisper_gives_each_phase_and_the_peak_of_memory(read):
    memory = "GPU memory usage: before=[{'max_used_MB': 9000}]  peak=[{'device_id': 0, 'max_used_MB': 512.5}]\n"
    rows = read("whisper", AUDIO + MODEL + memory, metrics={"gpu_memory": {"tolerance": "5%"}})
    assert rows == {"Load audio": [4e-05], "ONNX Runtime": [0.5, 512.5]}


def test_whisper_gives_the_peak_of_memory_on_a_cpu(read):
    memory = "CPU usage: 98.5%\nCPU memory usage: before=700.5 MB, peak=910.5 MB\n"
    rows = read("whisper", AUDIO + MODEL + memory, metrics={"cpu_memory": {"tolerance": "5%"}})
    assert rows["ONNX Runtime"] == [0.5, 910.5]


@pytest.mark.parametrize(
    ("before", "warning"),
    [
        ("a.py:121: UserWarning: ", "Specified provider 'ROCMExecutionProvider' is not in available provider names."),
        ("[W:onnxruntime:Default, a.cc:9 Create] ", "Failed to create CUDAExecutionProvider. Require cuDNN 9.*"),
        ("", "Falling back to ['CPUExecutionProvider'] and retrying."),
    ],
)
def test_whisper_fails_if_another_provider_did_the_work(read, before, warning):
    rows = read("whisper", f"{before}{warning}\n{AUDIO}{MODEL}")
    assert rows[""] == f"it fell back to another provider: {warning}"


def test_whisper_fails_if_the_model_never_finishes(read):
    assert read("whisper", AUDIO)[""] == "the model was never evaluated"
    assert read("whisper", AUDIO + "Evaluating PyTorch...\n")["PyTorch"] == "it ended without a latency"


def report(*entries):
    return json.dumps({"context": {}, "benchmarks": entries}, indent=1)


def entry(name, time, aggregate=None, **overrides):
    """Return one result in Google Benchmark's report: a repetition, or an aggregate such as "median"."""
    fields = {"name": f"{name}_{aggregate}", "run_name": name, "real_time": time, "time_unit": "ns"}
    if aggregate:
        fields |= {"run_type": "aggregate", "aggregate_name": aggregate}
    else:
        fields["run_type"] = "iteration"
    return fields | overrides


def test_google_benchmark_gives_the_median_with_or_without_its_repetitions(read):
    text = report(
        *(entry("a", time, counter=float("nan")) for time in (1, 8, 3)),
        entry("a", 4, "mean"),
        entry("b", 6, "median"),
        entry("b", 0, "stddev"),
        {"name": "a_BigO", "run_name": "a", "run_type": "aggregate", "aggregate_name": "BigO"},
        entry("c", 0, error_occurred=True, error_message="no device"),
        entry("d", 0, skipped=True),
    )
    rows = read("google-benchmark", f"a warning\n{text}\ndone\n")
    assert rows == {"a": [3], "b": [6], "c": "the benchmark failed: no device", "d": "skipped"}


def test_a_google_benchmark_counter_is_gated_on_request(read):
    assert read("google-benchmark", report(entry("a", 1, fps=60)), metrics={"fps": {"tolerance": "2%"}}) == {
        "a": [1, 60]
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (report(entry("a", 1))[:-9], "cut short"),
        (report(), "no results"),
        (report(3), "not a list of named results"),
        (report(entry("a", "1")), "no real_time"),
        (report(entry("a", 1), entry("a", 1, time_unit="ms")), "both in ns and in ms"),
        ('{"context": ' + "[" * 100_000, "JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json_fails_with_its_cause(read, text, cause):
    [failure] = read("google-benchmark", text).values()
    assert cause in failure
