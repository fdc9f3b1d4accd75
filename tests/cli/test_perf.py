import csv
import io
import json
import os
from typing import NamedTuple

import pytest
import yaml

from ci_lib.cli import main
from ci_lib.database.model import Database
from ci_lib.local.perf.catalogue import BenchmarkCatalogue, LogOptions
from tests.support import ck_fakes as ck
from tests.support.profiler import Profiler


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def perf(project, monkeypatch, capsys):
    """Return a function that runs a `perf` command in the project, in this process."""
    monkeypatch.chdir(project.root)

    def run(*arguments):
        # This discards whatever was printed before the command.
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main(["perf", *map(str, arguments)])
        out, err = capsys.readouterr()
        assert "a bug in ci-lib" not in err, err
        return Finished(exit_info.value.code, out, err)

    return run


@pytest.fixture
def log(project):
    """Return a function that writes the log of one of the project's benchmarks as CK's scripts do.

    `percent` scales the speed, and `edit` changes the lines below the header. The function returns the file's name.
    """
    benchmarks = ck.configure(project)

    def write(name, percent=100, edit=lambda lines: lines, **header):
        lines = ck.output(benchmarks[name], percent).splitlines(keepends=True)
        text = ck.header(**header) + "".join(edit(lines))
        path = project.write(f"perf_{name}.log", text)
        return path.name

    return write


@pytest.fixture
def long_history(perf, log):
    """Record enough builds for the gate to judge by."""
    for build in range(10):
        # A different node makes row log differ, or it would be recorded only once.
        node = f"n{build}"
        done = perf("record", log("gemm", node=node), log("batched_gemm", node=node))
        assert done.status == 0


def set_keys(project, **keys):
    """Set top-level keys in the project's `ci.yaml`, and keep the others."""
    path = project.root / "ci.yaml"
    configuration = yaml.safe_load(path.read_text())
    path.write_text(yaml.safe_dump(configuration | keys, sort_keys=False))


def test_parse_needs_no_configuration_and_shows_every_reading(project, perf):
    project.write("out.txt", "Best Perf: 2 ms, 40.5 TFlops, 300 GB/s, Kernel<1, 2>\nBest Perf: 3 ms, 7 GB/s\n")

    table = perf("parse", "out.txt")
    data = json.loads(perf("parse", "--json", "out.txt").out)

    assert table.status == 0
    assert "out, line 1  tflops  40.5 TFlops  Kernel<1, 2>" in table.out
    assert [(row["line"], row["metric"], row["value"], row["gated"]) for row in data] == [
        (1, "ms", 2, False),
        (1, "tflops", 40.5, True),
        (1, "gbps", 300, False),
        (2, "ms", 3, False),
        (2, "gbps", 7, True),
    ]


@pytest.mark.parametrize("note", ["=1+1", "@SUM(A1)", "-2+3", "+1"])
def test_a_kernels_name_stays_text_in_a_spreadsheet(project, perf, note):
    project.write("out.txt", f'Best Perf: 2 ms, 4 TFlops, 3 GB/s, {note}, "x"\n')
    rows = list(csv.DictReader(io.StringIO(perf("parse", "--csv", "out.txt").out)))
    assert (rows[1]["note"], rows[1]["value"]) == (f'\'{note}, "x"', "4.0")


@pytest.mark.parametrize(
    "text",
    ["", "hello\n", "Best Perf: 0 ms, 0 TFlops, 0 GB/s, \n", "Error: Incorrect results!\nBest Perf: 1 ms, 2 GB/s\n"],
)
def test_parse_fails_for_no_results_or_a_failed_one(project, perf, text):
    done = perf("parse", "--json", project.write("out.txt", text))
    assert (done.status, [row["status"] for row in json.loads(done.out)]) == (1, ["failed"])


def test_parse_uses_the_metrics_of_the_logs_benchmark(project, perf):
    metrics = {"speed": {"pattern": r"speed (\S+)", "better": "higher", "unit": "fps"}}
    project.configure({"perf": {"benchmarks": {"video": {"run": "x", "format": "regex", "metrics": metrics}}}})
    project.write("perf_video.log", "speed 59.5\n")
    assert "59.5 fps" in perf("parse", "perf_video.log").out


def test_cks_untimed_log_is_no_failure_even_without_a_configuration(project, perf, log):
    name = log("splitK_gemm_verify")
    (project.root / "ci.yaml").unlink()
    assert perf("parse", name).status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["parse", "absent.log"], "cannot read absent.log"),
        (["parse", "."], "is a folder"),
        (["parse", os.devnull], "a pipe or a device"),
        (["parse", "plain.log", "--format", "xml"], "not one of: ckprofiler"),
        (["parse", "plain.log", "--format", "csv"], "needs the metrics of a benchmark"),
        (["parse", "plain.log", "--json", "--csv"], "choose one"),
        (["check", "plain.log"], "--gpu"),
        (["check", "plain.log", "--gpu", ck.GPU], "no stage has a benchmark 'plain'"),
        (["check", "perf_gemm.log", "--gpu", "gfx1030 (60 CUs)"], "no stage runs gemm on gfx1030"),
        (["check", "perf_gemm.log", "--gpu", "NVIDIA H100"], "several stages run gemm"),
        (["check", "perf_gemm.log", "--stage", "pref"], "no stage 'pref'"),
        (["check", "perf_gemm.log", "-p", "RUN_FUL_QA=true"], "Did you mean 'RUN_FULL_QA'"),
        (["record", "plain.log", "--benchmark", "gemm", "--gpu", ck.GPU], "--branch"),
        (["record", "."], "run.json"),
        (["accept", "gemm"], "no open finding fits"),
        (["accept", ""], "an empty word"),
        (["accept", "gemm", "--all"], "--all accepts every finding, so it cannot be combined"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(project, perf, log, arguments, message):
    project.write("plain.log", (project.root / log("gemm")).read_text().removeprefix(ck.header()))
    done = perf(*arguments)
    assert (done.status, message in done.err) == (2, True), done.err


def test_a_log_with_another_count_of_unnamed_results_is_refused_with_both_counts(perf, log):
    whole = log("gemm")
    short = log("resnet50_N4", edit=lambda lines: lines[:-2])

    refused = perf("record", whole, short)
    shown = perf("parse", short)

    assert (refused.status, shown.status, ck.stored()) == (2, 0, {})
    for done in refused, shown:
        assert "perf_resnet50_N4.log: it has 5 results" in done.err
        assert "6 cases" in done.err


def test_results_that_name_their_problem_are_matched_in_any_order(perf, log):
    perf("record", log("gemm"))
    perf("record", log("gemm", edit=lambda lines: [line for line in reversed(lines) if line.startswith("Best")]))

    assert [(len(values), len({*values})) for values in ck.stored().values()] == [(2, 1)] * 8


def test_a_failed_call_keeps_its_position_and_is_named(perf, log):
    done = perf("check", log("resnet50_N4", edit=lambda lines: [*lines[:2], "Error: Incorrect results!\n", *lines[2:]]))
    assert done.status == 1
    assert "resnet50_N4 [LAYER='relu 64 64 1 56 1 0' N=4] failed" in done.err


def test_a_log_is_recorded_once_whatever_comes_with_it(perf, log):
    first = perf("record", log("gemm"))
    again = perf("record", log("onnx_gemm"), "perf_gemm.log")

    assert "perf_gemm.log: recorded\n" in first.out
    assert "perf_gemm.log: recorded before\n" in again.out
    assert [len(values) for values in ck.stored().values()] == [1] * 16


def test_a_log_of_another_branch_is_not_recorded_and_record_says_so(perf, log):
    done = perf("record", log("gemm", branch="topic"))
    assert (done.status, ck.stored()) == (0, {})
    assert "not recorded: it is of the branch topic" in done.out


def test_split_parameters_choose_the_series(project, perf, log):
    set_keys(project, perf={"split_by": "ROCMVERSION"})
    perf("record", log("gemm"), "-p", "ROCMVERSION=6.3")
    assert (len(ck.stored(split="ROCMVERSION=6.3")), len(ck.stored(split="ROCMVERSION=6.2"))) == (8, 0)


def test_without_a_configuration_cks_log_joins_the_templates_series(project, perf, log):
    set_keys(project, perf={"split_by": yaml.safe_load(ck.FIRST_TEMPLATE.read_text())["perf"]["split_by"]})
    partition = BenchmarkCatalogue(project.load(), LogOptions(), strict=True).history_partition
    perf("record", log("gemm"))
    (project.root / "ci.yaml").unlink()

    assert perf("record", log("gemm", node="another")).status == 0
    assert [len(values) for values in ck.stored(split=partition).values()] == [2] * 8
    assert perf("check", log("gemm", arch="gfx1030")).status == 0


def test_without_a_configuration_other_results_must_name_themselves(project, perf):
    entry = {"name": "BM_add", "run_type": "iteration", "real_time": 5, "cpu_time": 5, "time_unit": "ns"}
    project.write("named.json", json.dumps({"context": {}, "benchmarks": [entry]}, indent=2))
    project.write("unnamed.log", "Best Perf: 1 ms, 2 GB/s\n" * 2)

    statuses = [
        perf("record", name, "--gpu", "H100", "--branch", "main").status for name in ("named.json", "unnamed.log")
    ]

    assert statuses == [0, 2]
    assert {key[3] for key in ck.stored(pipeline="logs", stage="perf")} == {"BM_add"}


def test_check_fails_for_a_slowdown_on_the_same_gpu_only_and_records_nothing(perf, log, long_history):
    before = ck.stored()
    assert perf("check", log("gemm")).status == perf("check", log("gemm", 70, arch="gfx908")).status == 0
    assert "2 lost" in perf("check", log("gemm", edit=lambda lines: lines[4:])).out

    done = perf("check", log("gemm", 70))

    assert (done.status, ck.stored()) == (1, before)
    assert "regressed: 42.9% worse" in done.err


def test_a_recorded_regression_stays_listed_until_it_is_accepted(perf, log, long_history):
    assert perf("record", log("gemm", 70), log("batched_gemm", 70)).status == 1

    def count(*arguments):
        return perf("accept", *arguments).out.count("regression:")

    assert count() == count() == 16
    assert count("gemm", "--gpu", "gfx908") == count("--stage", "perf.gfx942") == 0
    assert count("gemm", "DTYPE=1", "--stage", "perf", "--gpu", "gfx90a", "--note", "meant") == 4
    assert (count(), count("--all"), count()) == (12, 12, 0)


@pytest.mark.parametrize("command", ["check", "record"])
def test_a_history_that_is_down_is_a_fault_unless_a_result_failed(project, perf, log, command):
    set_keys(project, perf={"database": f"sqlite:///{project.write('broken.db', 'no database' * 20)}"})

    down = perf(command, log("gemm"))

    assert (down.status, "8 not judged" in down.out, "broken.db" in down.err) == (3, True, True)
    assert perf(command, log("gemm", 0)).status == 1


def test_a_runs_folder_is_recorded_once_and_only_for_a_sound_run_of_main(project, perf, tmp_path):
    project.configure({"perf": {"benchmarks": {"gemm": Profiler(tmp_path / "p").benchmark("a")}}}).commit()
    other = Database(f"sqlite:///{tmp_path}/other.db")
    main_run = project.run().folder
    topic_run = project.run(branch="topic").folder
    sick = (main_run / "run.json").read_text().replace('"passed"', '"fault"')
    sick_run = project.write(tmp_path / "sick/run.json", sick).parent

    outputs = [perf("record", run, "--database", other.url).out for run in (sick_run, main_run, main_run, topic_run)]

    assert ["not recorded" in text for text in outputs] == [True, False, False, True]
    assert list(ck.stored(other, "project", "perf").values()) == [(100,)]
