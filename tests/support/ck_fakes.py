"""Stand-ins for ckProfiler, for the script that writes CK's logs, and for its tables. All of it is synthetic."""

import subprocess

import sqlalchemy as sa
import yaml

from ci_lib.database.settings import default_database
from ci_lib.perf import history
from ci_lib.perf.cases import case_text, expand_cases
from tests.support.project import ROOT

# This template lists its cases, so a test can shorten them.
FIRST_TEMPLATE = ROOT / "tests/compatibility/ck_template/ci.yaml"
PROFILER = ROOT / "tests/templates/ck/ckProfiler"
GPU = "gfx90a (104 CUs)"

# The ResNet benchmarks keep this many values of an axis at least, which reaches their first repeated case.
_RESNET_VALUES = 6


def configure(project, most=2):
    """Give the project the first template's perf stage, to run on the host, and return that stage's benchmarks.

    Each axis keeps only its first `most` values.
    """
    template = yaml.safe_load(FIRST_TEMPLATE.read_text())
    stage = dict(template["stages"]["perf"])
    stage.pop("install", None)
    for name, benchmark in stage["benchmarks"].items():
        value_count = most
        if name.startswith("resnet"):
            value_count = max(most, _RESNET_VALUES)
        groups = benchmark["cases"]
        if not isinstance(groups, list):
            groups = [groups]
        benchmark["cases"] = [_shorten_axes(axes, value_count) for axes in groups]
    top_level_keys = {key: template[key] for key in ("name", "main_branch", "parameters")}
    project.configure({"perf": stage}, **top_level_keys)
    return project.load().stages["perf"].benchmarks


def _shorten_axes(axes, value_count):
    shortened = dict(axes)
    for axis, values in axes.items():
        if isinstance(values, list):
            shortened[axis] = values[:value_count]
    return shortened


def header(branch="develop", arch="gfx90a", node="gpu-07"):
    """Return the lines with which CK's script starts a log. They describe two CPUs and then a GPU."""
    units = "".join(f"  Compute Unit:            {count}   \n" for count in (64, 64, 104))
    return f"On branch  {branch}\nNode name:  {node}\nGPU_arch:   Name:     {arch}   \n{units}HIP version: 6.2\n"


def output(benchmark, percent=100):
    """Return what the benchmark's written cases print in a full QA, in order, at `percent` of their usual speed."""
    scripts = [f"{case_text(case)}\n{benchmark.run}" for case in expand_cases(benchmark, list, lambda axis, script: [])]
    script = "\n".join([f". {PROFILER}", f"VERIFY=1 PERCENT={percent}", *scripts])
    return subprocess.run(["bash"], input=script, text=True, capture_output=True, check=True).stdout


def output_of_calls(calls):
    """Return what ckProfiler prints for these lines of arguments."""
    script = "\n".join([f". {PROFILER}", *(f"ckProfiler {call}" for call in calls)])
    return subprocess.run(["bash"], input=script, text=True, capture_output=True, check=True).stdout


def rates(text, suite):
    """Return the values of a log, in the order of the columns of CK's table for that suite."""
    results = [line.split() for line in text.splitlines() if line.startswith(("Best Perf", "tflops:"))]
    if suite == "gemm":
        results.sort(key=_gemm_problem)
    unit = "GB/s" if suite == "reduction" else "TFlops,"
    return [_rate_in(words, unit) for words in results]


def _gemm_problem(words):
    """Return the part of a gemm result by which CK sorts it: from the data type up to the colon."""
    start = words.index("=") + 1
    end = words.index(":")
    return "".join(words[start:end])


def _rate_in(words, unit):
    if words[0] == "tflops:":
        return words[1]
    return words[words.index(unit) - 1]


def table_row(values, prefix="Test", **columns):
    """Return a row of one of CK's tables, with a numbered column for each value."""
    row = {
        "Branch_ID": "develop",
        "Node_ID": "gpu-07",
        "GPU_arch": "gfx90a",
        "Compute Units": "104",
        "Datetime": "2024-10-01 23:30:00.250000",
        **columns,
    }
    for number, value in enumerate(values, 1):
        row[f"{prefix}{number}"] = value
    return row


def fill_table(database, name, rows):
    """Insert rows into a table of text columns, which is created if need be."""
    columns = [sa.Column(column, sa.String(30)) for column in rows[0]]
    table = sa.Table(name, sa.MetaData(), *columns)
    with history.open_engine(database) as engine, engine.begin() as connection:
        table.create(connection, checkfirst=True)
        connection.execute(table.insert(), rows)


def stored(database=None, pipeline="composable-kernel", stage="perf.gfx90a", split=""):
    """Return the values that the history holds for each series of a stage."""
    with history.open_history(database or default_database()) as opened:
        baseline = opened.baseline(pipeline, [stage], split)
    return {(series.gpu, *series.key): series.values for series in baseline.series.get(stage, ())}
