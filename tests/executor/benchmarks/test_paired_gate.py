"""Suspect benchmarks are settled against the base's debs, through whole runs with a real history and real debs."""

import os
import shutil
from pathlib import Path

import pytest

from ci_lib.database.settings import default_database
from ci_lib.lifecycle.baseline import record_run
from tests.support import blame

# The installed deb has the time of each shape, and a file outside the checkout has the node's.
SCRIPT = """
. "$CI_PREFIX/opt/lib/$SHAPE"
echo "time: $((time * $(cat {node}) * ${{WORK:-1}}))"
"""
FORMAT = {"format": "regex", "metrics": {"time": {"pattern": r"time: (\d+)", "unit": "us", "better": "lower"}}}
SHAPES = ("a", "b", "c")


class Farm:
    """A project whose main branch has a history and a record, and the speed of the node that it runs on."""

    def __init__(self, project, folder):
        self.project = project
        self.folder = folder
        self.set_node(100)

    def set_node(self, time):
        (self.folder / "node").write_text(str(time))

    def set_times(self, **times):
        blame.write_library(self.project, **{shape: f"time={time}" for shape, time in times.items()})

    def configure(self, prefix="", node=None, **stage_keys):
        script = prefix + SCRIPT.format(node=node or self.folder / "node")
        benchmark = {**FORMAT, "run": script, "cases": {"SHAPE": list(SHAPES)}}
        perf = {"install": "lib", "benchmarks": {"gemm": benchmark}, **stage_keys}
        self.project.configure({"build": blame.BUILD, "perf": perf})

    def record_main(self, **keys):
        self.project.write(".gitignore", ".ci-lib\n")
        self.configure(**keys)
        self.set_times(**dict.fromkeys(SHAPES, 100))
        self.base = self.project.commit()
        run = self.project.run()
        assert run.status == "passed", run.stages["perf"].reason
        for number in range(10):
            record_run(default_database(), run.model_copy(update={"id": f"copy-{number}"}))

    def build_change(self):
        self.project.git("switch", "--quiet", "-C", "change")
        return self.build()

    def build(self):
        self.project.commit()
        return self.project.run()


@pytest.fixture
def new_farm(project, tmp_path):
    folder = tmp_path / "farm"
    folder.mkdir()
    return Farm(project, folder)


@pytest.fixture
def farm(new_farm):
    new_farm.record_main()
    return new_farm


def measurements(run):
    return {result.case.removeprefix("SHAPE="): result for result in run.stages["perf"].benchmarks["gemm"].measurements}


def regressed(run):
    return {shape for shape, result in measurements(run).items() if result.status == "regressed"}


def test_a_healthy_node_does_not_set_the_base_up(farm):
    run = farm.build_change()

    assert (run.status, run.stages["perf"].artifacts) == ("passed", ("artifacts/perf/perf_gemm.log",))


def test_a_slow_node_is_named_and_fails_nothing(farm, tmp_path):
    farm.set_node(110)
    farm.project.git("switch", "--quiet", "--create", "change")
    farm.project.commit()

    done = farm.project.cli("run")

    words = "the node is 10.0% slower than usual in 3 results of gemm"
    assert done.returncode == 0
    assert words in done.stdout.partition("Sick node ")[2]
    assert words in farm.project.log("perf")
    for name in ("run.json", "report/index.html", "report/summary.md"):
        assert words in (farm.project.latest / name).read_text()
    assert "time: 11000" in (farm.project.latest / "artifacts/perf/ci-lib-base-gemm.log").read_text()
    assert farm.project.cli("trends", "--out", str(tmp_path / "site")).returncode == 0
    assert any(words in page.read_text() for page in (tmp_path / "site").rglob("*.html"))


def test_a_slow_node_on_main_leaves_only_its_regression_in_the_history(farm):
    farm.set_node(120)
    farm.set_times(b=105)
    on_slow_node = farm.build()
    farm.set_node(100)
    farm.set_times(a=105)
    later = farm.build()

    assert (regressed(on_slow_node), on_slow_node.sick_nodes[0].slowdown) == ({"b"}, pytest.approx(0.2))
    assert f"5.0% worse than the base, {farm.base[:10]}" in on_slow_node.stages["perf"].reason
    assert (regressed(later), later.sick_nodes) == ({"a"}, ())
    assert later.stages["perf"].benchmarks["gemm"].lost == ()
    findings = {finding.case: (finding.before, finding.now) for finding in later.findings}
    assert findings == dict.fromkeys(["SHAPE=a", "SHAPE=b"], pytest.approx((10_000, 10_500)))


def test_a_fast_node_hides_no_slowdown(farm):
    farm.set_node(90)
    farm.set_times(c=105)

    run = farm.build_change()

    assert (regressed(run), run.sick_nodes) == ({"c"}, ())


@pytest.mark.parametrize("keys", [{"env": {"WORK": "2"}}, {"prefix": "WORK=2"}], ids=["env", "command"])
def test_a_change_of_the_definition_that_slows_every_case_is_a_regression(farm, keys):
    farm.configure(**keys)

    run = farm.build_change()

    assert (regressed(run), run.sick_nodes) == (set(SHAPES), ())
    assert measurements(run)["a"].paired.slowdown == pytest.approx(1)


@pytest.mark.parametrize("where", ["run", "prefix"], ids=["in its steps", "in its cases"])
def test_a_base_that_fails_settles_nothing(new_farm, where):
    new_farm.record_main(**{where: f"test ! -e {new_farm.folder}/broken"})
    (new_farm.folder / "broken").touch()
    new_farm.configure()
    new_farm.set_node(110)

    run = new_farm.build_change()

    assert (run.status, regressed(run), run.sick_nodes) == ("failed", set(SHAPES), ())
    assert new_farm.base[:10] in new_farm.project.log("perf")


def test_without_the_bases_debs_the_history_alone_judges(farm):
    shutil.rmtree(Path(os.environ["CI_LIB_HOME"], "store/ci-lib-v1/blobs"))
    farm.set_node(110)

    run = farm.build_change()

    assert (regressed(run), run.sick_nodes) == (set(SHAPES), ())
    assert "judged by the history alone" in farm.project.log("perf")


def test_a_regression_that_main_never_measured_passes_a_change_and_fails_main(farm):
    farm.set_times(a=110, b=110, c=110)
    farm.configure(run=f"test ! -e {farm.folder}/broken")
    (farm.folder / "broken").touch()
    assert farm.build().stages["perf"].benchmarks == {}
    (farm.folder / "broken").unlink()

    change = farm.build_change()
    farm.project.git("switch", "--quiet", "main")
    main = farm.build()

    assert (change.status, change.sick_nodes, measurements(change)["a"].paired.slow_base) == ("passed", (), "main")
    assert (regressed(main), main.sick_nodes, len(main.findings)) == (set(SHAPES), (), 3)


def test_in_docker_a_slow_node_is_told_from_a_slower_deb(new_farm, image):
    new_farm.record_main(
        image=image, node="/farm/node", container={"mounts": [{"source": str(new_farm.folder), "target": "/farm"}]}
    )
    new_farm.set_node(110)
    new_farm.set_times(a=105)

    run = new_farm.build_change()

    assert (regressed(run), [node.stage for node in run.sick_nodes]) == ({"a"}, ["perf"])
