"""`ci-lib bisect STAGE`, on real commits, debs and stages."""

import signal

import pytest

from ci_lib import Fault, UsageError
from tests.local.bisect.histories import FAILING, GOOD, SLOW
from tests.support import selection
from tests.support.project import wait_until
from tests.support.suites import fake_gpus


def test_it_names_the_culprit_with_its_evidence_and_leaves_a_dirty_checkout_alone(library, project):
    library.stages["test"]["shards"] = 2
    quarantine = [{"test": "gemm", "reason": "broken", "until": "2999-01-01"}]
    library.stages["test"]["tests"]["all"] |= {"retries": 2, "quarantine": quarantine}
    library.commit(*[GOOD] * 3, *[FAILING] * 6)
    project.write("state", "edited")
    project.write("new", "untracked")
    before = project.git("status", "--porcelain", "--branch"), project.git("reflog"), project.git("show-ref")

    done = project.cli("bisect", "test", "--good", "HEAD~8", "--test", "gemm")

    assert done.returncode == 0, done.stdout
    assert f"The first bad commit is {library.commits[3]} Commit 3\n" in done.stdout
    assert f"{library.commits[8][:10]}  built     failed in 3 of 3 runs" in done.stdout
    assert library.take_runs().count(library.commits[8]) == 3
    assert len(library.take_builds()) == 5
    assert (project.git("status", "--porcelain", "--branch"), project.git("reflog"), project.git("show-ref")) == before
    assert not project.latest.exists()
    assert not list(project.root.glob(".ci-lib/**/*.deb"))


def test_it_leaves_no_history_and_no_record_of_main(library, tmp_path):
    library.commit(GOOD, FAILING)

    assert library.bisect().culprit == library.commits[1]
    assert not [path for path in (tmp_path / "home").rglob("*") if path.is_file()]


def test_recorded_commits_are_not_compiled_unless_their_parameters_differ(library):
    library.keys = {"parameters": {"DEBUG": {"type": "boolean", "default": False}}}
    library.commit(GOOD, GOOD, FAILING, FAILING, record=True)
    library.take_builds()

    bisection = library.bisect()
    assert (bisection.culprit, library.take_builds()) == (library.commits[2], [])
    assert {tried.packages for tried in bisection.tried} == {"stored"}

    assert library.bisect(good="HEAD~2", bad="HEAD~1", parameters={"DEBUG": True}).culprit == library.commits[2]
    assert library.take_builds() == library.commits[1:3]


def test_a_commit_whose_stored_deb_is_damaged_is_built_again(library, tmp_path):
    library.commit(GOOD, record=True)
    (blob,) = [path for path in (tmp_path / "home").glob("**/blobs/**/*") if path.is_file()]
    blob.chmod(0o644)
    blob.write_bytes(bytes(blob.stat().st_size))
    library.commit(FAILING, record=True)
    library.take_builds()

    assert library.bisect().culprit == library.commits[1]
    assert library.take_builds() == library.commits[:1]


def test_it_narrows_on_cached_commits_before_it_builds(library, project):
    library.stages["build"]["cache"] = {"paths": "state"}
    library.stages["build"]["run"] = library.stages["build"]["run"].replace("$CI_COMMIT", "built")
    project.git("checkout", "--quiet", "-b", "topic")
    library.commit(GOOD, GOOD, record=True)
    library.commit(FAILING, record=True)
    library.commit(*[FAILING] * 5)
    library.commit(FAILING, record=True)
    library.take_builds()

    assert library.bisect().culprit == library.commits[2]
    assert library.take_builds() == []


def test_a_slowdown_of_one_case_is_found_on_one_gpu(library, tmp_path, monkeypatch):
    fake_gpus(tmp_path, monkeypatch, 1)
    library.stages["perf"] |= {"matrix": {"ARCH": ["gfx90a", "gfx942"]}, "gpu": {"vendor": "amd", "arch": "${ARCH}"}}
    library.commit(GOOD, GOOD, GOOD, SLOW, SLOW)

    status, answer = library.bisect_as_json("perf", "--good", "HEAD~4", "--benchmark", "gemm")

    assert (status, answer["culprit"], answer["candidates"]) == (0, library.commits[3], library.commits[3:4])
    assert (answer["stage"], answer["followed"]) == ("perf.gfx942", "gemm [N=2] tflops")
    assert answer["slowdown"] == pytest.approx(100 / 95 - 1)
    assert len(library.take_builds()) == 4
    assert library.bisect("perf", benchmark="gemm", case="N=1").candidates == ()


def test_commits_that_cannot_be_built_or_configured_give_a_range(library, project):
    library.commit(GOOD, GOOD, None)
    project.write("ci.yaml", "stages: [")
    library.commits.append(project.commit())
    library.commit(FAILING, FAILING)

    status, answer = library.bisect_as_json("test", "--good", "HEAD~5", "--test", "gemm")

    assert (status, answer["culprit"], answer["candidates"]) == (1, None, library.commits[2:5])
    problems = {item["commit"]: item["problem"] for item in answer["evidence"]}
    assert problems[library.commits[2]].startswith("it does not build: build: step 1")
    assert problems[library.commits[3]].startswith("its configuration cannot be used: ci.yaml:")


def test_it_descends_into_a_merged_branch(library, project):
    library.commit(GOOD)
    project.git("checkout", "--quiet", "-b", "topic")
    library.commit(GOOD, FAILING, FAILING)
    project.git("checkout", "--quiet", "main")
    project.commit("Meanwhile")
    project.git("merge", "--quiet", "--no-ff", "--message=Merge", "topic")

    assert library.bisect().culprit == library.commits[2]


def test_each_commit_has_its_own_env_in_its_own_container(library, image):
    library.runs_file = library.builds_file = "/dev/null"
    library.stages["build"]["run"] = "mkdir -p tree/opt; cp state tree/opt"
    library.keys = {"defaults": {"image": image}}
    library.write_test('test -z "$BROKEN"')
    library.commit(GOOD)
    library.stages["test"]["env"] = {"BROKEN": "yes"}
    library.commit(GOOD)

    assert library.bisect().culprit == library.commits[1]


def test_the_commits_of_other_projects_in_a_monorepo_are_neither_built_nor_suspected(library, project):
    library.root = "gemm"
    library.keys = {"root": "gemm", "sparse": []}
    library.write_test("exit $status")
    for state in GOOD, GOOD, FAILING:
        library.commit(state, record=True)
        project.write("other/file", library.commits[-1])
        project.commit("Change another project")
    library.take_builds()

    assert library.bisect(good="HEAD~4").culprit == library.commits[2]
    assert library.take_builds() == []


def test_after_sigkill_the_same_command_repeats_no_build_and_no_round(library, project, tmp_path):
    pause = tmp_path / "pause"
    library.write_test(f"if [ $(wc -l < {library.runs_file}) = 10 ]; then touch {pause}; sleep 600; fi; exit $status")
    library.commit(*[GOOD] * 3, *[FAILING] * 6)
    arguments = ("bisect", "test", "--good", "HEAD~8", "--test", "gemm")
    with project.start(*arguments) as process:
        wait_until(pause.exists)
        assert "the same bisect is running already" in project.cli(*arguments).stdout
        process.send_signal(signal.SIGKILL)

    done = project.cli(*arguments)

    assert "Resuming" in done.stdout
    assert f"The first bad commit is {library.commits[3]}" in done.stdout
    builds = library.take_builds()
    assert len(builds) == len(set(builds)) == 5
    rounds = (project.newest / "journal.jsonl").read_text().count('"failed"')
    assert len(library.take_runs()) == rounds + 1
    assert len(list(project.root.glob(".ci-lib/runs/*"))) == 1
    assert not list(project.root.glob(".ci-lib/work/*"))


def test_a_gpu_that_breaks_is_no_evidence_and_the_bisect_goes_on_once_it_is_back(library, tmp_path, monkeypatch):
    tools = fake_gpus(tmp_path, monkeypatch, 1)
    library.stages["test"]["gpu"] = {"vendor": "amd"}
    break_gpu = f"cp {tools}/rocminfo {tools}/kept; printf '#!/bin/sh\\nexit 1' > {tools}/rocminfo; exit 1"
    library.write_test(f"if [ $(wc -l < {library.runs_file}) = 7 ]; then {break_gpu}; fi; exit $status")
    library.commit(GOOD, GOOD, FAILING)

    with pytest.raises(Fault, match="The same command goes on from here"):
        library.bisect()
    (tools / "kept").replace(tools / "rocminfo")
    bisection = library.bisect()

    assert bisection.culprit == library.commits[2]
    assert [tried.evidence.failures for tried in bisection.tried[:2]] == [0, 0]
    assert len(library.take_builds()) == 3


def test_a_ninja_step_builds_only_the_test_and_such_a_package_is_never_cached(project, tmp_path):
    selection.require_build_tools()
    selection.write_sources(project)
    stages = selection.selecting_stages(build={"cache": True})
    stages["build"]["run"] += [
        f"ls build/test_* >> {tmp_path}/built",
        {"when": "not pull_request", "ninja": {"folder": "build", "targets": "no-such-target"}},
    ]
    stages["build"]["packages"]["profiler"] = {"when": "not pull_request", "tree": "staging"}
    project.configure(stages).commit()
    project.write("include/conv.h", "#define RESULT 1\nint conv(void);\n")
    culprit = project.commit()

    done = project.cli("bisect", "test", "--good", "HEAD~", "--test", "conv")

    assert f"The first bad commit is {culprit}" in done.stdout
    assert (tmp_path / "built").read_text().split() == ["build/test_conv"] * 2
    assert not [path for path in (tmp_path / "home").rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"good": "nothing"}, "'nothing' is not a commit"),
        ({"bad": ""}, "'' is not a commit"),
        ({"test": ""}, "--test is empty"),
        ({"stage": "perf", "benchmark": "gemm", "case": ""}, "--case is empty"),
        ({"stage": "cells"}, r"name one of cells\.a, cells\.b$"),
        ({"good": "HEAD"}, "are both"),
        ({"good": "HEAD", "bad": "HEAD~"}, "may be swapped"),
        ({"test": None}, "--test ID or --benchmark NAME"),
        ({"test": "gemm", "benchmark": "gemm"}, "either a test or a benchmark"),
        ({"case": "N=1"}, "Name that with --benchmark"),
        ({"stage": "tset"}, "Did you mean 'test'"),
        ({"stage": "build"}, "has no suite"),
        ({"parameters": {"TYPO": "1"}}, "unknown parameter 'TYPO'"),
    ],
)
def test_a_wrong_request_is_refused_before_anything_is_built(library, options, words):
    library.stages["cells"] = library.stages["test"] | {"matrix": {"KIND": ["a", "b"]}, "shards": 2}
    library.commit(GOOD, FAILING)

    with pytest.raises(UsageError, match=words):
        library.bisect(**options)
    assert library.take_builds() == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"test": "gem"}, "the test gem cannot run at the bad end"),
        ({"test": "ge*\nm"}, r"the test ge\* m cannot run at the bad end.*no glob"),
        ({"stage": "perf", "benchmark": "gemm", "case": "N=3"}, "The cases are 'N=1', 'N=2'"),
    ],
)
def test_a_test_or_a_case_that_the_bad_end_lacks_is_a_mistake(library, options, words):
    library.commit(GOOD, FAILING)

    with pytest.raises(UsageError, match=words):
        library.bisect(**options)


def test_a_shallow_clone_that_cuts_off_a_merged_branch_is_refused(library, project):
    """The oldest commit that the clone has of the branch would otherwise be blamed for those before it."""
    library.commit(GOOD)
    project.git("checkout", "--quiet", "-b", "topic")
    library.commit(FAILING, FAILING, FAILING)
    project.git("checkout", "--quiet", "main")
    project.git("merge", "--quiet", "--no-ff", "--message=Merge", "topic")
    project.write(".git/shallow", f"{library.commits[0]}\n{library.commits[2]}\n")

    with pytest.raises(UsageError, match=f"lacks the commits before {library.commits[2][:10]}.*--unshallow"):
        library.bisect()
    assert library.take_builds() == []


def test_a_shallow_clone_serves_as_far_back_as_it_reaches(library, project):
    library.commit(GOOD, GOOD, FAILING)
    project.write(".git/shallow", f"{library.commits[1]}\n")

    assert library.bisect(good="HEAD~").culprit == library.commits[2]
    with pytest.raises(UsageError, match=r"'HEAD~2' is not a commit.*shallow.*--unshallow"):
        library.bisect(good="HEAD~2")
