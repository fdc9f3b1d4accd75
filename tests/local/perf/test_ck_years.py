"""CK's logs and tables of 2022, 2024 and 2026, with the first ck template, with today's, and without a ci.yaml."""

import shutil

import pytest

from ci_lib.database.model import Database
from ci_lib.database.settings import default_database
from ci_lib.errors import UsageError
from ci_lib.local.perf.catalogue import BenchmarkCatalogue, LogOptions, default_pipeline
from ci_lib.local.perf.import_ck import import_ck
from ci_lib.local.perf.logs import check_logs, record_logs_or_run
from ci_lib.perf import history
from ci_lib.perf.ck.calls import known_calls
from ci_lib.perf.ck.swapped_layout import as_swapped
from ci_lib.templates.starters import write_template
from tests.support import ck_fakes as ck

FIRST_LAYER = "2 1 256 256 1024 1 1 14 14 1 1 1 1 0 0 0 0"


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.root)


@pytest.fixture(params=["first", "today", "none"])
def template(request, project):
    if request.param == "first":
        shutil.copy(ck.FIRST_TEMPLATE, project.root)
    elif request.param == "today":
        write_template("ck", project.root)


@pytest.fixture
def source(tmp_path):
    return Database(f"sqlite:///{tmp_path}/source.db")


def options(**flags):
    # The templates name a database behind a tunnel.
    return LogOptions(database=default_database().url, **flags)


def stored(**parameters):
    """Return the history's values, by benchmark, case and name, whichever stage has them."""
    pipeline = options().load_pipeline() or default_pipeline(for_ck=True)
    catalogue = BenchmarkCatalogue(pipeline, options(parameters=parameters), strict=False)
    with history.open_history(default_database()) as opened:
        baseline = opened.baseline(pipeline.name, catalogue.stage_ids, catalogue.history_partition)
    return {series.key[:3]: series.values for stage in baseline.series.values() for series in stage}


def measured(path, **flags):
    """Check one log, and return its benchmark's name and result."""
    (source,) = check_logs([path], options(**flags)).sources
    ((name, result),) = source.benchmarks.items()
    return name, result


def fmha_output(count):
    lines = [
        f"[fp16|batch|bhsd] b:{n}, h:32/32, fast_kernel, 1.5 ms, {n} TFlops, 8 GB/s\n" for n in range(1, count + 1)
    ]
    return "".join(lines)


def tile_gemm_output(count):
    lines = [f"Run Gemm kernel with M={n} N=512 K=512 : 1.5 ms, {n} TFlops, 8 GB/s, \n" for n in range(1, count + 1)]
    return "The CPU verification result is:correct\n".join(lines)


def test_logs_and_tables_of_every_year_give_the_same_series(project, template, source):
    logs = []
    for suite, suffix in ("conv_fwd", ""), ("resnet50_N4", ""), ("mixed_gemm", "_gfx90a"), ("onnx_gemm", "_gfx90a"):
        text = ck.output_of_calls(known_calls()[suite][0])
        logs.append(project.write(f"perf_{suite}{suffix}.log", ck.header() + text))
        ck.fill_table(source, f"ck_{suite}_tflops", [ck.table_row(ck.rates(text, suite))])
    for suite, text, count in ("fmha_fwd", fmha_output, 80), ("tile_gemm_mem_pipeline_fp8", tile_gemm_output, 36):
        logs.append(project.write(f"perf_{suite}_gfx90a.log", ck.header() + text(count)))
        ck.fill_table(source, f"ck_{suite}_tflops", [ck.table_row(range(1, count + 1))])

    list(import_ck(source.url, None, options()))
    assert record_logs_or_run(logs, options()).exit_code == 0

    series = stored()
    assert len(series) == 80 + 24 + 54 + 32 + 80 + 36
    assert all(len(values) == 2 and values[0] == values[1] for values in series.values())
    assert ("resnet50_N4", "LAYER='relu 64 3 7 224 2 3' N=4", "") in series


def test_a_row_of_a_shorter_script_is_read_by_that_scripts_calls(source):
    of_2024 = ck.table_row(range(1, 85))
    of_2026 = ck.table_row([*range(101, 181), None, None, None, None], Datetime="2026-01-01 23:30:00")
    ck.fill_table(source, "ck_fmha_fwd_tflops", [of_2024, of_2026])

    (line,) = import_ck(source.url, None, options())

    values_by_case = {case: values for (_, case, _), values in stored().items()}
    assert "left out" not in line
    assert len(values_by_case) == 72 + 12 + 8
    assert values_by_case[f"CALL='{known_calls()['fmha_fwd'][0][71]}'"] == (72, 172)
    assert [values for case, values in values_by_case.items() if "-s_qpad=2048" in case] == [(180,)]


def test_a_crash_does_not_move_mixed_gemms_results_to_the_other_datatype(project):
    _, *later_calls = known_calls()["mixed_gemm"][0]
    text = "terminate called after throwing an instance of 'x'\n" + ck.output_of_calls(later_calls)

    _, result = measured(project.write("perf_mixed_gemm_gfx90a.log", ck.header() + text))

    assert [failure.case for failure in result.failures] == ["CALL='gemm_splitk 4 0 0 2 0 1 16 16 1024 -1 -1 -1 16'"]
    assert [measurement.case for measurement in result.measurements] == [f"CALL='{call}'" for call in later_calls]


@pytest.mark.parametrize(("script", "layout_and_index_type"), [(as_swapped, "0 1"), (str, "1 0")])
def test_a_forward_convolution_is_known_by_the_call_that_was_really_made(project, script, layout_and_index_type):
    text = ck.output_of_calls(map(script, known_calls()["grouped_conv_fwd"][0]))

    _, result = measured(project.write("perf_grouped_conv_fwd_gfx90a.log", ck.header() + text))

    assert result.measurements[0].case == f"CALL='grouped_conv_fwd 0 {layout_and_index_type} 0 1 0 1 {FIRST_LAYER}'"


def test_the_short_log_of_2024_needs_only_its_gpu_since_it_has_no_header(project):
    text = ck.output_of_calls(map(as_swapped, known_calls()["grouped_conv_fwd"][1]))

    name, result = measured(project.write("perf_grouped_conv_fwd_fp16.log", text), gpu=ck.GPU)

    assert (name, len(result.measurements)) == ("grouped_conv_fwd", 20)
    assert result.measurements[0].case == f"CALL='grouped_conv_fwd 1 0 1 0 1 0 1 {FIRST_LAYER}'"


def test_an_fmha_log_of_unknown_calls_keeps_the_names_that_it_prints(project):
    _, result = measured(project.write("perf_fmha_bwd_gfx90a.log", ck.header() + fmha_output(2)))
    assert [(row.case, row.name) for row in result.measurements] == [
        ("", "[fp16|batch|bhsd] b:1, h:32/32"),
        ("", "[fp16|batch|bhsd] b:2, h:32/32"),
    ]


def test_a_wrong_answer_of_a_tile_gemm_fails_the_call_before_it(project):
    text = tile_gemm_output(36).replace("result is:correct", "result is:fail", 1)
    _, result = measured(project.write("perf_tile_gemm_mem_pipeline_fp16_gfx90a.log", ck.header() + text))
    assert [failure.case[:36] for failure in result.failures] == ["CALL='-prec=fp16 -m=512 -n=512 -k=51"]
    assert len(result.measurements) == 35


def test_a_benchmark_whose_own_name_ends_with_an_architecture_keeps_its_log(project):
    benchmark = {"run": "x", "format": "ckprofiler"}
    project.configure({"perf": {"benchmarks": {"gemm": benchmark, "gemm_gfx90a": benchmark}}})
    name, _ = measured(project.write("perf_gemm_gfx90a.log", ck.header() + "Best Perf: 1 ms, 2 GB/s\n"))
    assert name == "gemm_gfx90a"


def test_a_log_of_a_changed_script_is_refused_until_an_overlay_lists_its_calls(project):
    benchmark = {"run": "x", "format": "ckprofiler", "case_names": "ck", "cases": {"CALL": {"command": "touch ran"}}}
    project.configure({"perf": {"benchmarks": {"grouped_gemm": benchmark}}})
    calls = known_calls()["grouped_gemm"][0][:3]
    log = project.write("perf_grouped_gemm_gfx90a.log", ck.header() + ck.output_of_calls(calls))
    overlay = f"stages: {{perf: {{benchmarks: {{grouped_gemm: {{cases: {{CALL: {list(calls)}}}}}}}}}}}"

    with pytest.raises(UsageError, match=r"3 results.* 16 cases.*pass an overlay"):
        measured(log)
    _, result = measured(log, config_files=["ci.yaml", str(project.write("calls.yaml", overlay))])

    assert len(result.measurements) == 3
    assert not (project.root / "ran").exists()


def test_without_a_configuration_a_history_under_the_first_templates_defaults_goes_on(project):
    text = ck.output_of_calls(known_calls()["onnx_gemm"][0])
    first_log = project.write("first/perf_onnx_gemm.log", ck.header(node="first") + text)
    later_log = project.write("perf_onnx_gemm_gfx90a.log", ck.header(node="later") + text)
    record_logs_or_run([first_log], options(config_files=[str(ck.FIRST_TEMPLATE)]))

    record_logs_or_run([later_log], options())

    assert [len(values) for values in stored(ROCMVERSION="6.2").values()] == [2] * 32
