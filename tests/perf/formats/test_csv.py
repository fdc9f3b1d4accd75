"""Where a table starts and ends, and how its rows are named."""

import pytest

from ci_lib.config.benchmarks import Benchmark
from tests.perf.formats.cases import read_output

TABLE = "op,n,wall (ms)\nfft,8,1.5\nsort,16,4\n"
RESULTS = {"op=fft n=8": [1.5], "op=sort n=16": [4]}
WALL = {"wall": {"pattern": "wall|ms", "better": "lower"}}


@pytest.fixture
def read(tmp_path):
    def read(text, metrics=WALL, **layout):
        return read_output(tmp_path, "csv", text, metrics=metrics, csv=layout)

    return read


@pytest.mark.parametrize(
    "text",
    [
        TABLE + "\nAll kernels ran, with 0 errors\nbye\n",
        TABLE + "-----\nElapsed: 3.5\n",
        TABLE + "# the end\n",
        f"```csv\n{TABLE}```\n",
        "Measuring in ms\n" + "warming up\n" * 30 + TABLE,
        "unit,of,ms\n\n" + TABLE,
        "# op, size, best ms\n" + TABLE,
        "op,n,wall (ms)\nfft,8,1.5\n\nSorting\nop,n,wall (ms)\nsort,16,4\n",
        "op,n,wall (ms)\nfft,8,1.5\n\nop,n,wall (ms),remark\nsort,16,4,stable\n",
        "op,n,wall (ms)\n\nfft,8,1.5\n\nsort,16,4\n",
        "| op | n | wall (ms) |\n|---|---|---|\n| fft | 8 | 1.5 |\n| sort | 16 | 4 |\n",
    ],
)
def test_text_around_a_table_is_passed_over(read, text):
    case = read(text)
    assert (case.judged, case.failure, case.warning) == (RESULTS, "", "")


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (TABLE + "Done.\n", "line 4 is not read as a row: 'Done.'"),
        (TABLE + "Ran 2 kernels, took 3 s\n", "line 4 is not read as a row"),
        (TABLE + "\nop,n,bytes\nfft,8,900\n", "the table in line 5 is not read"),
        (TABLE + "\nMemory\npool,bytes\nhost,900\n", "the table in line 6 is not read"),
        ("scan,4,9\n" + TABLE, "lines above the header in line 2"),
        (TABLE.rstrip(), "may be cut short"),
    ],
)
def test_text_that_could_be_rows_is_passed_over_with_a_warning(read, text, warning):
    case = read(text)
    assert (case.judged, case.failure) == (RESULTS, "")
    assert warning in case.warning


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("1.5", "over 100 ms"), "line 2: wall is 'over 100 ms'"),
        (TABLE.replace("1.5", "no wall clock"), "line 2: wall is 'no wall clock'"),
        (TABLE.replace("1.5", "ms,unknown"), "line 2 has 4 fields"),
        (TABLE + "sca\n", "line 4: wall is empty"),
        (TABLE + "scan 32 7.5\n", "line 4: wall is empty"),
        (TABLE + "\nscan,32,n/a\nfill,1,2\n", "line 5: wall is 'n/a'"),
        (TABLE + "\nRuntimeError: no memory left\n", "line 5 tells of a failure"),
        (TABLE + "scan gave up\nfill,1,2\n", "line 4 is within the table"),
        (TABLE + "\nop,n,wall (us)\nscan,32,7\n", "wall is 'wall (us)'"),
        (TABLE + '"scan,32,7\n', "a quote in line 4 is not closed"),
        (TABLE + '"sc\nfill,1,nan\n"pad",2,3\n', "a quote in line 4 is not closed"),
        (TABLE + '"scan,32,7\nfill",1,2\n', "a quote in line 4 is not closed"),
        ("op,n,ms,gb\nfft,8,1.5,70\nsort,4,90\n", "line 3 has 3 fields, but the header has 4"),
        ("Segmentation fault\n" + TABLE, "crashed"),
    ],
)
def test_a_damaged_table_fails(read, text, cause):
    assert cause in read(text).failure


def test_a_title_as_wide_as_the_table_is_no_header(read):
    assert read("Wall clock, March\nn,ms\n8,1.5\n").judged == {"n=8": [1.5]}


def test_a_quoted_cell_may_span_lines(read):
    assert read('name,ms\n"long\nfft, real",2\n').judged == {"long fft, real": [2]}


def test_a_rearranged_header_starts_a_new_table(read):
    assert read("name,ms,tflops\nfft,1,50\nname,tflops,ms\nsort,60,2\n").judged == {"fft": [1], "sort": [2]}


@pytest.mark.parametrize(
    ("heading", "first", "second"), [("layout", "nchw", "nhwc"), ("n", "8", "16"), ("device", "cpu", "cuda")]
)
def test_a_later_column_tells_rows_of_one_name_apart_and_renames_no_other(read, heading, first, second):
    case = read(f"name,ms,{heading}\nfft,1,{first}\nfft,9,{second}\nsort,4,{first}\n")
    assert case.judged == {f"fft {heading}={first}": [1], f"fft {heading}={second}": [9], "sort": [4]}
    assert "name_columns" in case.warning


@pytest.mark.parametrize(
    ("heading", "first", "second", "warns"),
    [
        ("trial", "1", "2", False),
        ("tflops", "3.5", "4.5", False),
        ("comment", "cold", "warm", False),
        ("alpha", "0.5", "0.25", True),
        ("device", "0", "1", True),
    ],
)
def test_other_rows_of_one_name_are_repeats_and_a_doubt_is_told(read, heading, first, second, warns):
    case = read(f"name,ms,{heading}\nfft,1,{first}\nfft,9,{second}\n")
    assert case.judged == {"fft": [5]}
    assert (f"differ in the column '{heading}'" in case.warning) == warns


def test_rows_under_different_titles_are_not_taken_for_repeats(read):
    text = f"Half\n{TABLE}\nDouble\n{TABLE}"
    assert "both under 'Half' and under 'Double'" in read(text).failure
    assert read(text, name_columns=["op", "n"]).judged == RESULTS


def test_name_columns_decide_alone(read):
    text = "op,cycles,ms,alpha\nfft,911,1,0.5\nfft,873,9,0.25\n"
    case = read(text, name_columns=["op", "Alpha"])
    assert (case.judged, case.warning) == ({"op=fft alpha=0.5": [1], "op=fft alpha=0.25": [9]}, "")
    assert "'name_columns' lists 'beta'" in read(text, name_columns="beta").failure


def test_a_column_that_may_be_a_setting_stays_in_the_name_with_a_warning(read):
    case = read("name,samples,speedup,GB/s,ms\nfft,4096,1.7,80.5,2\n")
    assert case.judged == {"fft samples=4096": [2]}
    assert "the column 'samples' is part of the names" in case.warning


def test_the_table_of_nvbench_is_named_by_its_axes(read):
    text = "Benchmark,Device,N,Skipped,Samples,CPU Time (sec),Noise,GPU Time (sec),Noise\n"
    text += "fill,1,64,No,913,0.5,0.02,0.25,0.01\nfill,1,128,Yes,,,,,\n"
    case = read(text, {"gpu": {"pattern": "GPU Time", "better": "lower"}})
    assert case.judged == {"fill n=64 skipped=No": [0.25]}
    assert (case.skipped, case.failure, case.warning) == (["fill n=128 skipped=Yes"], "", "")


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [("Status", "ok", "FAILED"), ("passed", "true", "false"), ("error_occurred", "", "true")],
)
def test_a_row_that_is_marked_as_failed_fails_whatever_it_measured(read, heading, good, bad):
    case = read(f"name,ms,{heading}\nfft,1,{good}\nsort,2,{bad}\n")
    assert (case.judged, case.failure) == ({"fft": [1]}, f"sort: the table marks it with {heading}={bad}")


def test_a_row_that_is_marked_as_unsupported_is_skipped(read):
    case = read("name,ms,status\nfft,1,ok\nsort,n/a,not supported\n")
    assert (case.skipped, case.failure) == (["sort"], "")


@pytest.mark.parametrize("summary", ["TOTAL,,5.5", "Sum:,24,5.51", "average,,2.75", "Geomean,,2.45"])
def test_a_summary_row_is_not_judged(read, summary):
    case = read(f"{TABLE}{summary}\n")
    assert (case.judged, case.failure) == (RESULTS, "")
    assert "summary_rows" in case.warning


def test_subtotals_are_not_judged_even_with_a_tolerance(read):
    text = "name,ms\na,1\nb,2\nSubtotal,3\nc,4\nd,5\nSubtotal,9\nTotal,12\n"
    assert list(read(text, {"ms": {"better": "lower", "tolerance": "5%"}}).judged) == ["a", "b", "c", "d"]


def test_a_kernel_that_is_only_named_like_a_summary_is_judged(read):
    assert list(read("name,ms\nmin,1\nmax,1.01\nmean,1\nsum,1\n").judged) == ["min", "max", "mean", "sum"]


def test_summary_rows_decide_alone(read):
    text = "name,ms\nload,1\nsolve,2\ntotal,3\nGesamt,7\n"
    case = read(text, summary_rows="gesamt")
    assert (list(case.judged), case.warning) == (["load", "solve", "total"], "")


def test_only_an_optional_metric_may_be_empty(read):
    text = "name,ms,gb\nfft,1,\nfill,2,70\n"
    metrics = {"ms": {"better": "lower"}, "gb": {"better": "higher"}}
    assert "optional: true" in read(text, metrics).failure
    metrics["gb"]["optional"] = True
    assert read(text, metrics).judged == {"fft": [1], "fill": [2, 70]}


@pytest.mark.parametrize(("mark", "value"), [(".", 1250), (",", 1.25)])
def test_decimal_mark_settles_an_ambiguous_number(read, mark, value):
    assert "decimal_mark" in read("name\tms\nfft\t1,250\n").failure
    assert read("name\tms\nfft\t1,250\n", decimal_mark=mark).judged == {"fft": [value]}


def test_an_untimed_row_needs_no_number_but_may_not_hold_an_error(tmp_path):
    case = read_output(tmp_path, "csv", "name,ms\nfft,n/a\nsort,ERROR\n", metrics=WALL, timed=False)
    assert case.failure == "sort: line 3: wall is 'ERROR'"


def test_the_key_csv_needs_that_format():
    with pytest.raises(ValueError, match="goes with the format csv"):
        Benchmark(run="x", format="rpp", csv={"name_columns": "op"})


@pytest.mark.parametrize(
    "remark",
    [
        "Max error: 1.2e-07",
        "100% tests passed, 0 tests failed out of 2",
        "Errors: none",
        "Elapsed: 1,234 ms",
        "Failed 0 of 12",
        "last run 0 errors",
        "hipGetLastError: hipSuccess",
        "Settings: timeout=30s",
    ],
)
def test_a_remark_below_the_table_may_say_that_all_is_well(read, remark):
    case = read(f"{TABLE}\n{remark}\n")
    assert (case.judged, case.failure) == (RESULTS, "")


@pytest.mark.parametrize("remark", ["Device 0 failed", "hipErrorNoBinaryForGpu", "CUDA_ERROR_UNKNOWN", "v1.0 failed"])
def test_a_remark_below_the_table_may_tell_of_a_failure(read, remark):
    assert "tells of a failure" in read(f"{TABLE}\n{remark}\n").failure


def test_a_failure_above_the_table_gives_a_warning(read):
    assert "may tell of a failure" in read(f"scan FAILED\n{TABLE}").warning


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [
        ("status", "hipSuccess", "hipErrorOutOfMemory"),
        ("status", "NO_ERROR", "launch_failed"),
        ("status", "ok", "gpu 0 failed"),
        ("Disposition", "not_verified", "incorrect"),
        ("verified", "yes", "no"),
        ("validation", "True", "False"),
        ("failures", "0", "3"),
    ],
)
def test_a_row_may_be_marked_as_failed_in_a_tools_own_words(read, heading, good, bad):
    case = read(f"name,ms,{heading}\nfft,1,{good}\nsort,2,{bad}\n")
    assert (case.judged, case.failure) == ({"fft": [1]}, f"sort: the table marks it with {heading}={bad}")


def test_a_table_in_which_no_row_is_verified_has_not_failed(read):
    assert read("name,ms,verified\nfft,1,no\n").judged == {"fft": [1]}


def test_a_name_that_starts_like_a_comment_is_a_row(read):
    assert read("name,ms,note\n#1,1,\n# cold,9\n#2,2,warm\n").judged == {"#1": [1], "#2": [2]}


def test_the_rule_of_a_markdown_table_may_be_short(read):
    case = read("| name | ms |\n|:--|--:|\n| fft | 1 |\n")
    assert (case.judged, case.failure) == ({"fft": [1]}, "")


def test_a_column_of_counts_or_results_marks_no_row(read):
    assert read("name,ms,valid,result\na,1,1,error_bound\nb,2,0,\nc,3,512,\n").failure == ""


def test_the_durations_of_rocprof_are_no_part_of_a_name(read):
    metrics = {"AverageNs": {"better": "lower"}}
    case = read('"Name","Calls","TotalDurationNs","AverageNs"\n"gemm",10,15000,1500\n', metrics)
    assert case.judged == {"gemm calls=10": [1500]}


def test_a_heading_in_camel_case_may_show_that_its_column_is_measured(read):
    assert "'KernelTime' is part of the names" in read("name,KernelTime,ms\nfft,812,1\n").warning
