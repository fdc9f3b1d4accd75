"""The format of ckProfiler and of CK's examples. All output here is synthetic."""

import pytest

from ci_lib.config.benchmarks import Benchmark, Metric
from ci_lib.perf.formats import read_case, read_rows
from ci_lib.perf.formats.ck_lines import problem_name

TENSORS = "a_m_k: dim 2, lengths {8, 4}, strides {4, 1}\nb_k_n: dim 2, lengths {4, 2}, strides {2, 1}\n"
TRIALS = "Perf:          9 ms, 1 TFlops, 1 GB/s, One<1, 2>\nTwo<3> does not support this problem\n"
PROBLEM = " ALayout =  RowMajor BLayout =  ColumnMajor M = 8 N = 2 K = 4 StrideA = 4 StrideB = 5 StrideC = 6"
FIGURES = "2 ms, 1.2e+02 TFlops, 30.5 GB/s"
KERNEL = "Gemm<256, 4> Scheduler: Default, Version: v1"
BOTH = {"ms": 2, "tflops": 120, "gbps": 30.5}
BANDWIDTH = {"ms": 2, "gbps": 30.5}
WRONG = "Error: Incorrect results!   out[0] != ref[0]: 1 != 2\nmax err: 1\n"
CRASH = (
    "terminate called after throwing an instance of 'std::runtime_error'\n"
    "  what():  HIP runtime error: out of memory\nrun.sh: line 3: 77 Aborted (core dumped) ckProfiler\n"
)
HELP = "arg1: tensor operation (gemm: GEMM)\narg2: data type (0: fp32)\n"
ZERO = "Best Perf: 0 ms, 0 TFlops, 0 GB/s, \n"
FMHA = "[fp16|batch|bhsd] b:1, h:32/8, d:128"


def summary_line(tflops):
    return f"Best Perf: 1 ms, {tflops} TFlops, 5 GB/s, {KERNEL}\n"


def good_call(tflops):
    return TENSORS + TRIALS + summary_line(tflops)


@pytest.fixture
def log(tmp_path):
    """A function that writes a log and returns its path."""
    path = tmp_path / "perf.log"

    def write(text):
        path.write_text(text)
        return path

    return write


def outcomes(path, **options):
    """Return each row's failure, or else its rate, which is the reading after the time."""
    return [row.failure or row.readings[1].value for row in read_rows("ckprofiler", path, **options)]


def name_of(datatype):
    return problem_name(datatype, "RowMajor", "ColumnMajor", 8, 2, 4, 4, 5, 6)


@pytest.mark.parametrize(
    ("summary", "name", "values", "note"),
    [
        (f"Best Perf for datatype = f16{PROBLEM} : {FIGURES}, {KERNEL}", name_of("f16"), BOTH, KERNEL),
        (f"Best Perf for datatype = f16{PROBLEM} KBatch = 4 : {FIGURES}, K", name_of("f16"), BOTH, "K, KBatch 4"),
        (f"{PROBLEM} KBatch = 1 : {FIGURES}, K", name_of(""), BOTH, "K, KBatch 1"),
        (f"Best Perf: {FIGURES}, {KERNEL}", "", BOTH, KERNEL),
        (f"Best Perf: {FIGURES}", "", BOTH, ""),
        ("Best Perf: 2 ms, 30.5 GB/s", "", BANDWIDTH, ""),
        ("Best perf = 2 ms, 30.5 GB/s, K<3, 2>", "", BANDWIDTH, "K<3, 2>"),
        (f"Best configuration parameters:\nname: {KERNEL}\navg_time: 2\ntflops: 120\nGB/s: 30.5", "", BOTH, KERNEL),
        ("Best configuration parameters:\nname: K\navg_time: 2\nGB/s: 30.5", "", BANDWIDTH, "K"),
    ],
)
def test_each_form_of_summary_gives_one_row_with_one_gated_rate(log, summary, name, values, note):
    [row] = read_rows("ckprofiler", log(TENSORS + TRIALS + summary))
    assert (row.name, row.note, row.line) == (name, note, 5)
    assert {reading.metric: reading.value for reading in row.readings} == values
    assert [reading.metric for reading in row.readings if reading.gated] == ["tflops" if "tflops" in values else "gbps"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (TENSORS + ZERO, "no kernel supports"),
        (TENSORS + TRIALS + WRONG + TRIALS + summary_line(7), "verification failed"),
        (TENSORS + TRIALS + summary_line(7) + WRONG, "verification failed"),
        ("Fail Info: K\n" + summary_line(7), "verification failed"),
        (TENSORS + "Instance: K verification FAILED\n" + summary_line(7), "verification failed"),
        (TENSORS + f"Perf: {FIGURES}, K\n" + WRONG, "max err: 1"),
        (TENSORS + TRIALS + CRASH, "HIP runtime error: out of memory"),
        (CRASH, "out of memory"),
        ("Segmentation fault (core dumped)\n", "crashed"),
        (HELP, "nothing ran"),
        ("run.sh: line 3: ckProfiler: command not found\n", "nothing ran"),
        (TENSORS, "without a summary"),
        (TENSORS + TRIALS, "without a summary"),
        (TENSORS + f"found 9 instances\nPerf: {FIGURES}, K\n", "without a summary"),
        (TENSORS + f"Perf: {FIGURES}, K\nPerf: {FIGURES}, L\n", "without a summary"),
        (TENSORS + "K does not support this problem\n", "no kernel supports"),
        (TENSORS + "Best Perf: 1 ms, 7 TF\n", "cannot read"),
        (TENSORS + "Best configuration parameters:\nname: K\navg_time: 2\n", "no number for GB/s"),
        (good_call("nan"), "tflops is nan"),
        (TENSORS + "Best Perf: 0 ms, inf TFlops, inf GB/s, K\n", "ms is 0"),
    ],
)
def test_a_bad_call_is_one_row_in_its_own_place(log, call, cause):
    first, bad, last = outcomes(log(good_call(1) + call + good_call(3)))
    assert (first, last) == (1, 3)
    assert cause in bad
    assert len(outcomes(log(call * 3))) == 3


def test_harmless_complaints_of_the_driver_are_no_call(log):
    assert outcomes(log("/opt/share/libdrm/amdgpu.ids: No such file or directory\n" + good_call(1))) == [1]


def test_an_example_is_read_from_its_perf_line(log):
    assert outcomes(log(f"{TENSORS}Perf: {FIGURES}, K\n" * 2)) == [120, 120]


def test_an_unimplemented_type_is_skipped(log):
    [row] = read_rows("ckprofiler", log("this data_type & layout is not implemented\n"))
    assert row.skipped and not row.failure


def test_fmha_is_named_by_its_problem_and_keeps_a_late_verdict(log):
    text = f"{FMHA}, fmha_fwd_d128, {FIGURES}, valid:y\n{FMHA}, {FIGURES}\n{WRONG}, valid:n\n{FMHA}, {FIGURES}\n"
    rows = list(read_rows("ckprofiler", log(f"{text}{FMHA}, {FIGURES}, valid:n\n{FMHA}, not supported yet\n")))
    assert {row.name for row in rows} == {FMHA}
    assert [bool(row.failure) for row in rows] == [False, True, False, True, True]
    assert rows[0].note == "fmha_fwd_d128"


def test_calls_that_straddle_blocks_keep_their_values_and_lines(log):
    block = "Best configuration parameters:\nname: K\navg_time: 2\ntflops: {}\nGB/s: 3\n"
    rows = list(read_rows("ckprofiler", log("".join(TENSORS + TRIALS + block.format(n) for n in range(1, 3001)))))
    assert [(row.readings[1].value, row.line) for row in rows] == [(n, 9 * n - 4) for n in range(1, 3001)]


def test_a_byte_range_is_read_alone(log):
    size = len(good_call(1))
    assert outcomes(log(good_call(1) + good_call(2) + good_call(3)), start=size, end=2 * size) == [2]


def test_a_metric_that_a_call_lacks_fails_that_call(log):
    rows = outcomes(log("Best Perf: 2 ms, 3 GB/s\n" + good_call(2)), metrics={"tflops": Metric(min="1")})
    assert rows == ["no value for 'tflops'; the output has ms, gbps", 2]


@pytest.mark.parametrize(
    ("output", "passes"),
    [
        (TENSORS + "Best Perf: 0 ms, inf TFlops, inf GB/s, K\n", True),
        ("Instance: K verification SUCCEED\n", True),
        (f"{FMHA}, valid:y\n", True),
        (TENSORS + WRONG + "Best Perf: 0 ms, inf TFlops, inf GB/s, K\n", False),
        (TENSORS + ZERO, False),
        (HELP, False),
        ("", False),
    ],
)
def test_an_untimed_case_needs_only_to_have_run_and_been_right(log, output, passes):
    [row] = read_case(Benchmark(run="x", format="ckprofiler", timed=False), log(output))
    assert (row.failure is None, row.readings) == (passes, ())


@pytest.mark.parametrize(
    ("summary", "name", "note"),
    [
        ("best perf = 2 ms, 30.5 GB/s, K", "", "K"),
        ("length = 8,4, reduce dims 1\nbest perf = 2 ms, 30.5 GB/s,K", "length=8,4, reduce dims 1", "K"),
        ("length = 8,4, num_kernel = 7, best perf = 2 ms, 30.5 GB/s, K", "length=8,4", "K, num_kernel 7"),
        ("length = 8,4\nBest perf = 2 ms, 30.5 GB/s, K", "", "K"),
        (
            "Best Perf for datatype = f32_f32, length = 8,4, alpha = 1, beta = 0, 2 ms, 30.5 GB/s, K",
            "datatype=f32_f32, length=8,4, alpha=1, beta=0",
            "K",
        ),
        (f" N = 1 C = 2 D = 3 H = 4 W = 5 : {FIGURES}, K", "N=1 C=2 D=3 H=4 W=5", "K"),
        (f"{PROBLEM.replace('StrideC', 'StrideE')} KBatch = 2 : {FIGURES}, K", name_of(""), "K, KBatch 2"),
        (
            f"{PROBLEM} Grid_size = 60 Stream-K selection strategy = 3 : {FIGURES}, K",
            name_of(""),
            "K, Grid_size 60, Stream-K selection strategy 3",
        ),
        (
            f" ALayout =  RowMajor CDELayout =  RowMajor M = 2 4  StridesE = 4 1  : {FIGURES}, K",
            "ALayout=RowMajor CDELayout=RowMajor M=2 4 StridesE=4 1",
            "K",
        ),
    ],
)
def test_a_summary_is_named_by_its_problem_and_never_by_its_tuning(log, summary, name, note):
    [row] = read_rows("ckprofiler", log(f"found 2 instances\n{TRIALS}{summary}\n"))
    assert (row.name, row.note, row.readings[0].value, row.readings[-1].value) == (name, note, 2, 30.5)


def test_an_operation_that_prints_no_rate_is_judged_by_its_time(log):
    summary = "Best configuration parameters:\nname: K\navg_time: 2\n"
    [row] = read_rows("ckprofiler", log(f"Perf:          2 ms, K\n{summary}"))
    assert [(reading.metric, reading.value, reading.gated) for reading in row.readings] == [("ms", 2, True)]
    assert outcomes(log(TRIALS + summary)) == ["the summary has no number for GB/s"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("", "without a summary"),
        (f"{TRIALS}K failed verification: lengths = [8].\n", "verification failed"),
        (f"Verification: FAILURE\n{summary_line(7)}", "verification failed"),
        ("Error: No kernel is applicable\n", "no kernel supports"),
        ("best perf = 3.40282e+38 ms, 0 GB/s, \nError: No kernel is applicable\n", "no kernel supports"),
    ],
)
def test_a_bad_call_without_tensors_keeps_its_place(log, call, cause):
    found = "found 2 instances\n"
    first, bad, last = outcomes(log(found + summary_line(1) + found + call + found + summary_line(3)))
    assert (first, last) == (1, 3)
    assert cause in bad


def test_unnamed_calls_of_one_case_are_repeats_only_if_their_tensors_are_alike(log):
    text = good_call(1) + good_call(3) + good_call(50).replace("{8, 4}", "{800, 4}")
    rows = read_case(Benchmark(run="x", format="ckprofiler"), log(text))
    assert {row.name: row.readings[1].value for row in rows} == {"": 2, "#2": 50}
