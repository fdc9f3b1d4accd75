import pytest
import yaml

from ci_lib import Pipeline, StageResult, Status, UsageError
from ci_lib.config.loading import check
from ci_lib.plan.model import BuildContext, Job
from ci_lib.plan.planner import plan_jobs, read_parameters

PARAMETERS = {
    "FULL": {"type": "boolean"},
    "ROCM": {"type": "choice", "choices": ["6.2", "6.10"]},
    "TEXT": {"type": "string"},
}
BUILD = "build: {matrix: {ARCH: [a, b]}, packages: {tests: x.deb}}\n"


def plan(stages_yaml, parameters=None, *, changes=None, named=(), keys=None, **facts):
    """Return the jobs for the YAML of `stages`, in which each stage may leave out `run`.

    `named` are the stages that the run asks for, `keys` are further keys of the pipeline, and `facts` are fields
    of the build's context.
    """
    stages = {name: {"run": "x", **stage} for name, stage in yaml.safe_load(stages_yaml).items()}
    pipeline = Pipeline(name="p", parameters=PARAMETERS, stages=stages, **(keys or {}))
    check(pipeline)
    values = read_parameters(pipeline, parameters or {})
    return plan_jobs(pipeline, values, BuildContext(**facts), lambda: changes, named)


def running(jobs):
    return [job.id for job in jobs.values() if job.action == "run"]


def holds(condition, parameters=None, **options):
    """Return whether a stage with this condition runs."""
    stages_yaml = yaml.safe_dump({"a": {"when": condition}})
    return running(plan(stages_yaml, parameters, **options)) == ["a"]


def test_cells_are_named_by_their_values():
    jobs = plan("t: {matrix: [{A: ['gfx90a:xnack+', '6.10'], B: [x]}, {A: [c d]}]}")
    assert list(jobs) == ["t.gfx90a-xnack-.x", "t.6.10.x", "t.c-d"]
    assert (jobs["t.c-d"].variables["A"], jobs["t.c-d"].variables["B"]) == ("c d", "")


def test_a_cell_needs_the_cells_that_agree_with_it():
    jobs = plan("all: {needs: test}\ntest: {matrix: {N: [1, 2], ARCH: [b]}, install: tests}\n" + BUILD)
    assert jobs["test.1.b"].waits_for == ("build.b",)
    (package_input,) = jobs["test.1.b"].package_inputs
    assert (package_input.package, package_input.folder, package_input.install) == ("tests.b", "tests", True)
    assert list(jobs) == ["build.b", "test.1.b", "test.2.b", "all", "build.a"]


def test_a_cell_may_be_named_outright_or_by_a_matrix_value():
    jobs = plan(BUILD + "one: {install: tests.b}\nother: {matrix: {FROM: [a]}, needs: 'build.${FROM}'}")
    assert (jobs["one"].waits_for, jobs["other.a"].waits_for) == (("build.b",), ("build.a",))


@pytest.mark.parametrize("keys", ["fetch: tests", "install: tests.a, fetch: tests"])
def test_one_package_from_several_cells_gets_a_folder_for_each(keys):
    package_inputs = plan(BUILD + f"publish: {{{keys}}}")["publish"].package_inputs
    assert [(package_input.folder, package_input.install) for package_input in package_inputs] == [
        ("tests.a", "install" in keys),
        ("tests.b", False),
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("install: tests", "from several cells; name one, like 'tests.a'"),
        ("install: [tests.a, tests.b]", "from several cells"),
        ("install: tests.c", "unknown cell 'tests.c'"),
        ("needs: build, matrix: {ARCH: [c]}", "no cell of 'build' agrees with 'test.c'"),
    ],
)
def test_an_unclear_dependency_on_a_matrix_is_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        plan(BUILD + f"test: {{{keys}}}")


def test_skipped_cells_are_no_obstacle_unless_all_are_skipped():
    stages = "build: {matrix: {A: [a, b]}, when: A == TEXT, packages: {p: x}}\npublish: {fetch: p}"
    jobs = plan(stages, {"TEXT": "b"})
    assert running(jobs) == ["build.b", "publish"]
    assert [package_input.package for package_input in jobs["publish"].package_inputs] == ["p.b"]
    assert plan(stages)["publish"].reason == "it needs build, which is skipped"


def test_a_skipped_stage_skips_what_needs_it_but_not_what_comes_after():
    assert running(plan("a: {when: FULL}\nb: {needs: a}\nc: {needs: b}\nd: {after: a}")) == ["d"]


def test_an_axis_of_true_and_false_is_a_boolean_in_conditions():
    assert running(plan("a: {matrix: {ASAN: [true, false]}, when: not ASAN}")) == ["a.false"]


def test_naming_a_stage_overrides_its_condition_but_not_those_of_its_needs():
    stages = BUILD + "test: {matrix: {ARCH: [a, b]}, needs: build, when: FULL}\nlast: {needs: test}"
    assert running(plan(stages, named=["test.b"])) == ["build.b", "test.b"]
    assert "name that too" in plan(stages, named=["last"])["last"].reason
    with pytest.raises(UsageError, match="Did you mean 'test'"):
        plan(stages, named=["tests"])


@pytest.mark.parametrize(
    ("stage", "blocked"),
    [("needs: lint", False), ("after: out", False), ("install: p", True), ("needs: out", True), ("after: firm", True)],
)
def test_an_allowed_failure_blocks_only_stages_that_receive_its_files(stage, blocked):
    needs = "lint: {allow_failure: true, packages: {p: x}}\nout: {allow_failure: true, outputs: x}\nfirm: {}\n"
    failed = dict.fromkeys(["lint", "out", "firm"], StageResult(status=Status.FAILED))
    result = plan(needs + f"b: {{{stage}}}")["b"].result_without_running(failed)
    if blocked:
        assert result.status is Status.BLOCKED
    else:
        assert result is None


@pytest.mark.parametrize(
    ("condition", "options", "expected"),
    [
        ("FULL", {"parameters": {"FULL": "false"}}, False),
        ("FULL and ROCM == '6.10'", {"parameters": {"FULL": "yes", "ROCM": "6.10"}}, True),
        ("ROCM.split('.')[1] | int > 5", {"parameters": {"ROCM": "6.10"}}, True),
        ("branch.startswith('release/')", {"branch": "release/6"}, True),
        ("tag", {}, False),
        ("ROCM | float < 'inf' | float", {}, True),
        ("tag.startswith('v')", {}, False),
        ("pull_request is none", {}, True),
        ("pull_request == 7 and trigger in ['pull_request']", {"pull_request": 7, "trigger": "pull_request"}, True),
        ("changed('*.md')", {"changes": ["deep/a.md", "a.cpp"]}, True),
        ("changed('/*.md')", {"changes": ["deep/a.md"]}, False),
        ("changed('src/**', '!*.md')", {"changes": ["src/a.md"]}, False),
        ("changed(TEXT ~ '/**')", {"changes": ["src/a"], "parameters": {"TEXT": "src"}}, True),
        ("only_changed(['docs/**', '*.md'])", {"changes": ["docs/a/b", "src/é x.md"]}, True),
        ("only_changed('docs/**')", {"changes": ["docs/a", "src/docs/a"]}, False),
    ],
)
def test_a_condition_is_judged_on_the_facts(condition, options, expected):
    assert holds(condition, **options) is expected


@pytest.mark.parametrize("options", [{}, {"changes": []}, {"changes": ["docs/a"], "trigger": "schedule"}])
def test_without_known_changes_everything_counts_as_changed(options):
    assert holds("changed('src/**') and not only_changed('docs/**')", **options)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("FULL && tag", "Write 'and'"),
        ("${FULL}", "without braces"),
        ("branch = 'main'", "Compare with '=='"),
        ("branch == main", "unknown name 'main'"),
        ("ROCM == 6.2", "ROCM is text"),
        ("TEXT == true", "TEXT is text, never true"),
        ("FULL == 'true'", "FULL is a boolean"),
        ("tag is not none", "tag is never none"),
        ("tag != none", "tag is never none"),
        ("trigger == 'cron'", "never 'cron'"),
        ("9 ** 9 ** 9", "not compute"),
        ("'x' * 999999999", "not compute"),
        ("tag | center(999999999)", "no filter 'center'"),
        ("tag.__class__", "cannot use .__class__"),
        ("range(9)", "unknown function"),
        ("(" * 900 + "tag" + ")" * 900, "nests too deeply"),
        ("ROCM | float < 1e999", "too large"),
        ("changed", "needs globs"),
        ("changed([])", "needs globs"),
        ("changed('./src/**')", "matches no file"),
        ("changed('!docs/**')", "only takes files away"),
        ("changed('*.{h,cpp}')", "one glob for each"),
        ("changed(TEXT)", "a: cannot judge .* matches no file"),
        ("changed(FULL)", "a: cannot judge .* must be text"),
        ("TEXT.split('.')[3] == 'x'", "a: cannot judge"),
    ],
    ids=lambda text: text[:30],
)
def test_a_condition_that_cannot_mean_what_it_says_is_refused(condition, message):
    with pytest.raises((UsageError, ValueError), match=message):
        holds(condition)


@pytest.mark.parametrize("text", ['it\'s "x"', "$(id) ${ROCM} $${", "\\u0041\\1", "a\nb", "{{ 7 * 7 }}"])
def test_a_value_arrives_intact_and_never_becomes_code(text):
    job = plan("a: {run: 'echo ${TEXT}', env: {E: '<${TEXT}> $${HOME}'}}", {"TEXT": text})["a"]
    assert job.variables == {"FULL": "false", "ROCM": "6.2", "TEXT": text, "E": f"<{text}> ${{HOME}}"}
    assert job.stage.run == ["echo ${TEXT}"]
    assert Job.model_validate_json(job.model_dump_json(exclude_defaults=True)).variables == job.variables


def test_a_value_in_fail_on_is_matched_literally():
    assert plan("a: {fail_on: '^${TEXT}'}", {"TEXT": "a.("})["a"].stage.fail_on == [r"^a\.\("]


@pytest.mark.parametrize(("full", "image", "level"), [(True, "rocm:6.2", "1"), (False, "debian", None)])
def test_choices_are_made_in_images_and_env(full, image, level):
    stages = "a: {image: {when: FULL, then: rocm, else: debian}, env: {LEVEL: {when: FULL, then: 1}}}"
    job = plan(stages, {"FULL": full}, keys={"images": {"rocm": "rocm:${ROCM}"}})["a"]
    assert (job.image.ref, job.variables.get("LEVEL")) == (image, level)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"FUL": "1"}, "Did you mean 'FULL'"),
        ({"FULL": "2"}, "neither true nor false"),
        ({"ROCM": "6.1"}, "not one of the choices"),
        ({"TEXT": "../x"}, "a: '../x/log' is not a path inside"),
    ],
)
def test_a_parameter_that_does_not_suit_is_refused(parameters, message):
    with pytest.raises(UsageError, match=message):
        plan("a: {artifacts: '${TEXT}/log'}", parameters)


def test_a_fork_gets_no_secret_and_no_host_stage_unless_that_is_allowed():
    stages = "host: {}\nboxed: {image: debian}\nsecret: {image: debian, secrets: {T: id}}\nlater: {needs: secret}"
    assert running(plan(stages, fork=True)) == ["boxed"]
    assert running(plan(stages, fork=True, keys={"jenkins": {"fork_host_stages": True}})) == ["host", "boxed"]
