"""A call of ckProfiler has one series, whether a run, a log of CK's, or a table of CK's brings its result."""

from ci_lib.database.model import Database
from tests.support import ck_fakes as ck
from tests.support.gpus import fake_tool, path_with, rocminfo_text

MOST_CASES = 2


def test_a_run_its_logs_cks_logs_and_cks_tables_all_give_the_same_series(project, tmp_path):
    benchmarks = ck.configure(project, MOST_CASES)
    project.commit()
    tools = fake_tool(tmp_path / "bin", "rocminfo", rocminfo_text("gfx90a"))
    (tools / "ckProfiler").symlink_to(ck.PROFILER)
    databases = {name: Database(f"sqlite:///{tmp_path}/{name}.db") for name in ("own", "logs", "tables", "source")}
    for name, benchmark in benchmarks.items():
        text = ck.output(benchmark)
        project.write(tmp_path / f"perf_{name}.log", ck.header() + text)
        if benchmark.timed:
            column_prefix = "Layer" if name.startswith("resnet") else "Test"
            metric = "GBps" if name == "reduction" else "tflops"
            row = ck.table_row(ck.rates(text, name), column_prefix)
            ck.fill_table(databases["source"], f"ck_{name}_{metric}", [row])

    def succeed(*arguments):
        done = project.cli(*arguments, PATH=path_with(tools))
        assert done.returncode == 0, done.stdout

    succeed("run", "perf.gfx90a", "-p", "RUN_FULL_QA=true", "--branch", "develop")
    succeed("perf", "record", *project.latest.glob("artifacts/*/perf_*.log"), "--database", databases["own"].url)
    succeed("perf", "record", *tmp_path.glob("perf_*.log"), "--database", databases["logs"].url)
    succeed("perf", "import-ck", databases["source"].url, "--database", databases["tables"].url)

    expected = ck.stored()
    assert {key[1] for key in expected} == set(benchmarks) - {"splitK_gemm_verify"}
    assert len(set(expected.values())) > 0.9 * len(expected)
    for name in "own", "logs", "tables":
        assert ck.stored(databases[name]) == expected, name
