"""How a benchmark is defined where there is no run to plan."""

import pytest

from ci_lib.config import loading
from ci_lib.local.perf.catalogue import BenchmarkCatalogue, LogOptions


@pytest.mark.parametrize(("large", "size"), [("true", "4096"), ("false", "64")])
def test_parameters_decide_a_choice_and_one_about_the_run_is_left_open(project, large, size):
    env = {"SIZE": {"when": "LARGE", "then": "4096", "else": "64"}, "WARM": {"when": "tag", "then": "1", "else": "0"}}
    stage = {"env": env, "benchmarks": {"gemm": {"run": "x", "format": "ckprofiler"}}}
    project.configure({"perf": stage}, parameters={"LARGE": {"type": "boolean", "default": False}})
    pipeline = loading.load(project.root / "ci.yaml")

    catalogue = BenchmarkCatalogue(pipeline, LogOptions(parameters={"LARGE": large}), strict=True)

    assert catalogue.definition("gemm", None).variables == {"LARGE": large, "SIZE": size}
