"""Stand-ins for ckProfiler, for the script that writes CK's logs, and for its tables. All of it is synthetic."""

import subprocess

import sqlalchemy as sa
import yaml

from ci_lib.database.settings import default_database
from ci_lib.perf import history
from ci_lib.perf.cases import case_text, written_cases
from tests.support.project import ROOT

TEMPLATE = ROOT / "ci_lib/templates/ck/ci.yaml"
GPU = "gfx90a (104 CUs)"

# Each call has a rate of its own, so a result under the wrong case shows.
PROFILER = r"""
ckProfiler() {
  local rate=0 word types=(f32 f16 bf16 int8) majors=(RowMajor ColumnMajor)
  for word in ${@//[!0-9]/ } ${#1}; do rate=$(( (rate * 31 + 10#$word) % 99991 )); done
  rate=$(( (rate + 1000) * ${PERCENT:-100} ))e-4
  echo "Perf:  9 ms, 0.1 TFlops, 1 GB/s, Slow<64, 1>"
  case $1 in
    gemm|gemm_splitk)
      local a=$(( $3 / 2 )) b=$(( $3 % 2 )) m=$8 n=$9 k=${10} sa=${11} sb=${12} sc=${13}
      (( sa >= 0 )) || sa=$(( a ? m : k )); (( sb >= 0 )) || sb=$(( b ? k : n )); (( sc >= 0 )) || sc=$n
      echo "Best Perf for datatype = ${types[$2]} ALayout =  ${majors[a]} BLayout =  ${majors[b]} M = $m N = $n" \
        "K = $k StrideA = $sa StrideB = $sb StrideC = $sc${14:+ KBatch = ${14}} : $7 ms, $rate TFlops, 8 GB/s, Fast";;
    reduce) echo "Best Perf: 1.5 ms, $rate GB/s";;
    conv_fwd|conv_bwd_data)
      printf '%s\n' "Best configuration parameters:" "name: Fast" "avg_time: 1.5" "tflops: $rate" "GB/s: 8";;
    *) echo "Best Perf: 1.5 ms, $rate TFlops, 8 GB/s, Fast<256, 2>";;
  esac
}
"""


def configure(project, most=2):
    """The template's perf stage for the host, with the first `most` values of each axis, and ResNet's first repeat."""
    data = yaml.safe_load(TEMPLATE.read_text())
    stage = {key: value for key, value in data["stages"]["perf"].items() if key != "install"}
    for name, benchmark in stage["benchmarks"].items():
        kept = max(most, 6) if name.startswith("resnet") else most
        groups = benchmark["cases"] if isinstance(benchmark["cases"], list) else [benchmark["cases"]]
        benchmark["cases"] = [{k: v[:kept] if isinstance(v, list) else v for k, v in axes.items()} for axes in groups]
    project.configure({"perf": stage}, **{key: data[key] for key in ("name", "main_branch", "parameters")})
    return project.load().stages["perf"].benchmarks


def header(branch="develop", arch="gfx90a", node="gpu-07"):
    units = "".join(f"  Compute Unit:            {count}   \n" for count in (64, 64, 104))
    return f"On branch  {branch}\nNode name:  {node}\nGPU_arch:   Name:     {arch}   \n{units}HIP version: 6.2\n"


def output(benchmark, percent=100):
    """What every written case prints in a full QA, in order."""
    scripts = [f"{case_text(case)}\n{benchmark.run}" for case in written_cases(benchmark, list)]
    script = "\n".join([PROFILER, f"VERIFY=1 PERCENT={percent}", *scripts])
    return subprocess.run(["bash"], input=script, text=True, capture_output=True, check=True).stdout


def rates(text, suite):
    """The values of a log in the order of its table's columns."""
    lines = [line.split() for line in text.splitlines() if line.startswith(("Best Perf", "tflops:"))]
    if suite == "gemm":
        lines.sort(key=lambda words: "".join(words[5 : words.index(":")]))
    unit = "GB/s" if suite == "reduction" else "TFlops,"
    return [words[1] if words[0] == "tflops:" else words[words.index(unit) - 1] for words in lines]


def table_row(values, prefix="Test", **columns):
    row = {"Branch_ID": "develop", "Node_ID": "gpu-07", "GPU_arch": "gfx90a", "Compute Units": "104"}
    results = {f"{prefix}{number}": value for number, value in enumerate(values, 1)}
    return {**row, "Datetime": "2024-10-01 23:30:00.250000", **columns, **results}


def fill_table(database, name, rows):
    with history.open_engine(database) as engine, engine.begin() as connection:
        table = sa.Table(name, sa.MetaData(), *(sa.Column(column, sa.String(30)) for column in rows[0]))
        table.create(connection, checkfirst=True)
        connection.execute(table.insert(), rows)


def stored(database=None, pipeline="composable-kernel", stage="perf.gfx90a", split=""):
    """Each series of a stage, and its values."""
    with history.open_history(database or default_database()) as opened:
        found = opened.baseline(pipeline, [stage], split).series.get(stage, ())
    return {(each.gpu, *each.key): each.values for each in found}
