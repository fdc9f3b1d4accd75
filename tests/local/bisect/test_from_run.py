"""`ci-lib bisect BUILD_URL`, which finds for itself what to follow and where to start."""

import json

from tests.local.bisect.histories import FAILING, GOOD, SLOW


def without(key, run):
    """Make a run's record look like that of a release which did not have the key."""
    path = run.folder / "run.json"
    path.write_text(json.dumps({name: value for name, value in json.loads(path.read_text()).items() if name != key}))


def test_a_run_of_main_supplies_the_test_its_parameters_and_the_last_pass(library, project):
    library.keys = {"parameters": {"STRICT": {"type": "boolean", "default": False}}}
    library.write_test("[ $STRICT = false ] || exit $status")
    library.commit(GOOD, GOOD)
    project.run("test", parameters={"STRICT": True})
    library.commit(GOOD, FAILING, FAILING)
    run = project.run("test", parameters={"STRICT": True})
    library.commit(GOOD)

    status, answer = library.bisect_as_json(run.folder)
    assert (status, answer["culprit"]) == (0, library.commits[3])
    assert (answer["good"], answer["bad"], answer["followed"]) == (library.commits[1], library.commits[4], "gemm")

    without("failure_histories", run)
    assert library.bisect_as_json(run.folder)[1]["good"] == library.commits[1]


def test_a_pass_that_was_luck_moves_the_good_end_back(library, project, tmp_path):
    library.write_test(f"[ -e {tmp_path}/lucky ] || exit $status")
    library.commit(GOOD, FAILING, FAILING)
    (tmp_path / "lucky").touch()
    project.run("test")
    (tmp_path / "lucky").unlink()
    library.commit(FAILING)

    _, answer = library.bisect_as_json(project.run("test").folder)

    assert (answer["culprit"], answer["good"]) == (library.commits[1], library.commits[0])


def test_a_change_is_searched_from_its_base_and_an_inherited_failure_on_main(library, project):
    library.commit(GOOD)
    project.run("test")
    project.git("checkout", "--quiet", "-b", "breaks")
    library.commit(GOOD, FAILING)
    new_failure = project.run("test")
    project.git("checkout", "--quiet", "main")
    library.commit(FAILING)
    project.run("test")
    project.git("checkout", "--quiet", "-b", "inherits")
    library.commit(FAILING)
    inherited_failure = project.run("test")

    assert library.bisect_as_json(new_failure.folder)[1]["culprit"] == library.commits[2]
    answer = library.bisect_as_json(inherited_failure.folder)[1]
    assert (answer["culprit"], answer["bad"]) == (library.commits[3], library.commits[3])


def test_a_regression_supplies_its_result_and_the_last_commit_that_was_measured(library, project):
    library.commit(GOOD)
    for _ in range(5):
        project.run("perf")
    library.commit(GOOD, SLOW, SLOW)
    run = project.run("perf")

    _, answer = library.bisect_as_json(run.folder)

    assert (answer["culprit"], answer["good"]) == (library.commits[2], library.commits[0])
    assert answer["followed"] == "gemm [N=2] tflops"


def test_a_run_that_gives_no_lead_or_no_good_commit_says_what_to_do(library, project):
    library.commit(FAILING, FAILING)
    never_passed = project.run("test")
    only_built = project.run("build")

    assert "Give one with --good" in project.cli("bisect", never_passed.folder).stdout
    done = project.cli("bisect", only_built.folder)
    assert (done.returncode, "no test of a suite failed" in done.stdout) == (2, True)
