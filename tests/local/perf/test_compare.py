"""`ci-lib perf compare`, on a library whose deb says how fast it is."""

import json

import pytest

from tests.support.gpus import fake_tool, path_with, rocminfo_text


@pytest.fixture
def library(project, tmp_path):
    """Commit a library whose speed is the number in the file `rate`, and return its stages for a test to change."""
    build = {
        "run": f"echo >> {tmp_path}/builds; mkdir -p tree/opt; echo $(cat rate)$SUFFIX > tree/opt/rate",
        "packages": {"lib": {"tree": "tree"}},
        "cache": {"paths": "rate"},
    }
    run = 'echo "gpu $ROCR_VISIBLE_DEVICES"; echo "Best Perf: 1 ms, $(cat "$CI_PREFIX/opt/rate") TFlops, 1 GB/s, k"'
    benchmarks = {"gemm": {"format": "ckprofiler", "run": run, "cases": {"N": [1, 2]}}}
    stages = {
        "build": build,
        "test": {"install": "lib", "run": "exit 1"},
        "perf": {"install": "lib", "needs": "test", "benchmarks": benchmarks},
    }
    project.write("rate", "103")
    project.configure(stages).commit()
    return stages


def compare(project, *arguments, **variables):
    """Run `perf compare`, and return its exit status and the verdict on each case."""
    done = project.cli("perf", "compare", *arguments, "--rounds", 8, "--json", **variables)
    differences = json.loads(done.stdout)["differences"]
    return done.returncode, [difference["status"] for difference in differences]


def test_an_uncommitted_slowdown_is_found_and_each_build_is_made_once(project, library, tmp_path):
    assert compare(project, "HEAD") == (0, ["same", "same"])
    project.write("rate", "100")

    done = project.cli("perf", "compare", "main", "perf")

    assert done.returncode == 1
    assert "slower   +3.0%  +3.0% to +3.0%  103 TFlops  100 TFlops  gemm [N=1] tflops" in done.stdout
    assert (tmp_path / "builds").read_text() == "\n\n"
    assert project.git("status", "--porcelain") == "M rate"
    assert not list(project.root.glob(".ci-lib/revision-*"))


def test_the_old_revision_is_built_by_its_own_configuration_in_its_own_container(project, library, image):
    library["build"]["run"] = library["build"]["run"].partition("; ")[2]
    project.configure(library, defaults={"image": image}).commit()
    library["build"]["env"] = {"SUFFIX": "0"}
    project.configure(library, defaults={"image": image})

    assert compare(project, "HEAD") == (0, ["faster", "faster"])


def test_both_builds_use_the_one_card_and_the_stage_that_fits_it(project, library, tmp_path):
    tools = fake_tool(tmp_path / "bin", "rocminfo", rocminfo_text("gfx908", "gfx90a"))
    library["perf"] |= {"matrix": {"ARCH": ["gfx942", "gfx90a"]}, "gpu": {"vendor": "amd", "arch": "${ARCH}"}}
    project.configure(library)

    assert compare(project, "HEAD", PATH=path_with(tools)) == (0, ["same", "same"])
    for side in "old", "new":
        assert "gpu 1\n" in (project.newest / side / "artifacts/perf.gfx90a/perf_gemm.log").read_text()


def test_fail_on_counts_and_blames_the_build_that_printed_the_line(project, library):
    library["perf"]["fail_on"] = "13 TFlops"
    project.configure(library).commit()
    project.write("rate", "13")

    done = project.cli("perf", "compare", "HEAD")

    assert done.returncode == 1
    assert "[new perf] --- failed" in done.stdout
    assert "new/logs/perf.log" in done.stdout


def test_a_submodule_is_at_the_old_revisions_commit(project, library, tmp_path):
    inner = type(project)(tmp_path / "inner")
    inner.write("rate", "200")
    inner.commit()
    project.git("submodule", "add", str(inner.root), "inner")
    library["build"]["run"] = library["build"]["run"].replace("cat rate", "cat inner/rate")
    library["build"]["cache"] = {"paths": "inner/rate"}
    project.configure(library).commit()
    project.write("inner/rate", "100")

    assert compare(project, "HEAD") == (1, ["slower", "slower"])


@pytest.mark.parametrize(
    ("rate", "arguments", "status", "message"),
    [
        ("103", ["nowhere"], 2, "'nowhere' is not a commit"),
        ("103", ["HEAD", "build"], 2, "build has no timed benchmark"),
        ("0", ["HEAD"], 1, "gemm [N=1] failed in the new build"),
    ],
)
def test_what_cannot_be_compared_says_why(project, library, rate, arguments, status, message):
    project.write("rate", rate)

    done = project.cli("perf", "compare", *arguments)

    assert (done.returncode, message in done.stdout) == (status, True), done.stdout


def test_an_old_revision_that_cannot_list_its_cases_runs_those_of_the_checkout(project, library):
    project.write("sizes", "1\n2\n3\n")
    library["perf"]["benchmarks"]["gemm"]["cases"] = {"N": {"command": "cat sizes"}}
    project.configure(library)

    done = project.cli("perf", "compare", "HEAD", "--rounds", 8)

    assert done.returncode == 0
    assert "103 TFlops  103 TFlops  gemm [N=3] tflops" in done.stdout
    assert "the command of the axis N ended with exit status 1, so this build runs" in done.stdout
