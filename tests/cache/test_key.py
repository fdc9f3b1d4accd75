"""What a key covers of the pipeline: its files, the work of earlier stages, and the facts of the run."""

import hashlib
import json
import uuid

import pytest

from ci_lib.cache.access import CacheHit, CacheMiss, ExpectedImage, StoreAccess
from ci_lib.cache.key import StageInputs, key_of
from ci_lib.cache.scripts import read_stage_scripts
from ci_lib.cache.sources import Sources
from ci_lib.lifecycle.cache import preview_cached_jobs
from ci_lib.lifecycle.start import plan_local_run
from ci_lib.results.run import ImageUsed, StageResult, now
from ci_lib.store import Entry, open_store
from ci_lib.system.cancellation import Deadline
from tests.support.project import statuses

PACK = {"run": "install -D library tree/opt/library", "packages": {"lib": {"tree": "tree"}}, "cache": True}
CHECK = {"run": "true", "cache": {"paths": "test"}}


def add_comment(project):
    with (project.root / "ci.yaml").open("a") as file:
        file.write("# A remark.\n")


def planned_actions(project):
    plan = plan_local_run(project.load(), {}, (), None)
    return {job.id: job.action for job in preview_cached_jobs(plan, project.root, "host", pytest.fail).jobs.values()}


def test_a_comment_another_stage_and_the_jenkinsfile_cost_no_build(project):
    stage = {"run": "true", "cache": True}
    project.write("ci/more.yaml", "")
    project.configure({"a": stage}, include="ci/more.yaml").run()

    project.write("ci/more.yaml", "stages: {b: {run: 'true'}}  # A remark.")
    add_comment(project)
    project.write("Jenkinsfile", "generated")

    assert planned_actions(project)["a"] == "cached"
    assert statuses(project.run()) == {"a": "cached", "b": "passed"}


@pytest.mark.parametrize(
    ("script", "cache"),
    [
        ("wc ci.yaml", True),
        ("wc *.yaml", True),
        ("true", {"paths": "*.yaml"}),
        ("true", {"ignore": ["*.md", "!/ci.yaml"]}),
    ],
)
def test_the_configuration_counts_for_a_stage_that_names_it(project, script, cache):
    project.configure({"a": {"run": script, "cache": cache}}).run()

    add_comment(project)

    assert statuses(project.run()) == {"a": "passed"}


@pytest.mark.parametrize(
    "later_stages",
    [
        {"check": {**CHECK, "needs": "build"}},
        {"check": {**CHECK, "after": "build"}},
        {"deploy": {"run": "true", "fetch": "lib"}, "check": {**CHECK, "needs": "deploy"}},
        {"deploy": {**CHECK, "needs": "build"}, "check": {**CHECK, "needs": "deploy"}},
    ],
)
def test_what_an_earlier_stage_made_counts_although_it_is_not_handed_over(project, later_stages):
    project.write("test", "")
    project.write("library", "one")
    project.configure({"build": PACK, **later_stages}).run()
    assert planned_actions(project)["check"] == "cached"

    project.write("unrelated", "")
    run = project.run()
    assert (run.stages["build"].status, run.stages["check"].status) == ("passed", "cached")

    project.write("library", "two")
    assert planned_actions(project)["check"] == "run"
    assert project.run().stages["check"].status == "passed"


def test_a_need_that_makes_nothing_and_one_that_is_skipped_cost_no_build(project):
    project.write("test", "")
    stages = {"lint": {"run": "true"}, "build": {**PACK, "when": "tag"}}
    project.configure({**stages, "check": {**CHECK, "needs": "lint", "after": "build"}}).run()

    project.write("library", "")

    assert planned_actions(project)["check"] == "cached"
    assert project.run().stages["check"].status == "cached"


@pytest.mark.parametrize(
    ("script", "expected"),
    [("echo $CI_COMMIT", "passed"), ("git describe --always", "passed"), ("echo $CI_BRANCH $CI_NODE", "cached")],
)
def test_the_commit_counts_only_for_a_script_that_reads_it(project, script, expected):
    project.configure({"a": {"run": script, "cache": True}}).commit()
    project.run()

    project.commit()

    assert project.run().stages["a"].status == expected


def test_a_stage_can_say_that_the_commit_does_not_count(project):
    project.configure({"a": {"run": "echo $CI_COMMIT; git log", "cache": {"commit": False}}}).commit()
    project.run()

    project.commit()

    assert project.run().stages["a"].status == "cached"


def test_a_new_tag_counts_for_a_script_that_describes_the_commit(project):
    project.configure({"a": {"run": "git describe --tags --always", "cache": True}}).commit()
    project.run()

    project.git("tag", "v1.0")

    assert project.run().stages["a"].status == "passed"


def test_a_pass_from_an_image_in_a_registry_holds_only_while_the_registry_has_that_build(project):
    project.configure({"image": {"run": "true"}, "a": {"run": "true", "after": "image", "cache": True}})
    plan = plan_local_run(project.load(), {}, (), None)
    job = plan.jobs["a"]
    access = StoreAccess(open_store(None), can_write=True)

    def inputs_with(digest):
        pushed = StageResult(status="passed", pushed={"tools:1": f"registry/tools@{digest}"})
        sources = Sources(project.root, Deadline())
        return StageInputs(job, plan, read_stage_scripts(job, sources), sources, {"image": pushed})

    parts = inputs_with("old").key_parts("tools:1", {})
    result = StageResult(status="passed", image=ImageUsed(reference="tools:1", id="1", digest="registry/tools@old"))
    details = {"pipeline": "project", "stage": "a", "scope": "shared", "created": now(), "run": "earlier"}
    access.store.save(Entry(key=key_of(parts), parts=parts, result=result, **details), project.root, Deadline())

    lookups = [
        access.look_up(inputs_with(build), ExpectedImage("tools:1"), [{}], Deadline()) for build in ("old", "new")
    ]

    assert [type(lookup) for lookup in lookups] == [CacheHit, CacheMiss]


def test_a_pass_does_not_hold_for_a_later_build_of_the_same_dockerfile(project, docker, image):
    project.write("Dockerfile", f"FROM {image}\nRUN date +%N > /{uuid.uuid4().hex}\n")
    images = {"tools": {"dockerfile": "Dockerfile", "network": "none", "rebuild": "AFRESH"}}
    stage = {"image": "tools", "container": {"network": "none"}, "run": "true"}
    stages = {"a": {**stage, "cache": {"parameters": []}}, "other": stage}
    project.configure(stages, images=images, parameters={"AFRESH": {"type": "boolean"}})
    first = project.run("a").stages["a"]
    assert project.run("a").stages["a"].status == "cached"

    project.run("other", parameters={"AFRESH": True})

    last = project.run("a").stages["a"]
    for built_image in last.image, first.image:
        docker.images.remove(built_image.id, force=True)
    assert last.status == "passed"


def store_as_first_release(project, script, **variables):
    """Store a pass of the stage `a` under the key that release 0.1 gave it."""

    def digest(value):
        return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()

    project.commit()
    listing = project.git("ls-files", "--stage", "-v", "-z").removesuffix("\0")
    parts = {
        "the stage's definition": digest({"run": [script]}),
        "the image": digest("host"),
        "the source files": digest(hashlib.sha256(listing.encode()).hexdigest()),
    }
    parts |= {f"the variable {name}": digest(value) for name, value in variables.items()}
    details = {"pipeline": "project", "stage": "a", "scope": "shared", "created": now(), "run": "old"}
    entry = Entry(key=digest(parts), parts=parts, result=StageResult(status="passed"), **details)
    open_store(None).save(entry, project.root, Deadline())


def test_an_entry_of_the_first_release_hits_and_then_outlives_a_comment(project):
    project.configure({"a": {"run": "echo built", "cache": True}})
    store_as_first_release(project, "echo built")
    assert project.run().stages["a"].reason == "from the run old"

    add_comment(project)

    assert project.run().stages["a"].reason == "from the run old"


@pytest.mark.parametrize("script", ["uname", "echo $CXX", "echo $CI_COMMIT"])
def test_an_entry_of_the_first_release_misses_if_its_key_left_something_out(project, script):
    project.configure({"a": {"run": script, "cache": True}})
    store_as_first_release(project, script)

    assert project.run().stages["a"].status == "passed"


@pytest.mark.parametrize(("value", "status"), [("x:$OTHER", "cached"), ("x:$LIST", "passed")])
def test_an_entry_of_the_first_release_misses_if_it_took_an_extension_for_text(project, value, status):
    project.configure({"a": {"run": "true", "env": {"LIST": value}, "cache": {"machine": False}}})
    store_as_first_release(project, "true", LIST=value)

    assert project.run().stages["a"].status == status


def test_outputs_that_are_built_again_count_by_their_content_and_mode_but_not_their_times(project):
    ended = []
    for script in "echo 1 > made", "echo 1 > made", "echo 2 > made", "echo 2 > made; chmod +x made":
        build = {"run": script, "outputs": "made"}
        project.configure({"build": build, "a": {"needs": "build", "run": "true", "cache": True}})
        ended.append(project.run().stages["a"].status)

    assert ended == ["passed", "cached", "passed", "passed"]


@pytest.mark.parametrize(("paths", "status"), [(["src"], "failed"), (["src", "*.sh", "!build.sh"], "cached")])
def test_the_script_that_a_stage_runs_counts_unless_it_is_excluded_by_name(project, paths, status):
    for name in "src/gemm.cpp", "build.sh", "other.sh":
        project.write(name, "true")
    project.configure({"a": {"run": "sh build.sh", "cache": {"paths": paths}}}).run()

    project.write("build.sh", "false")

    assert project.run().stages["a"].status == status


def test_the_branch_counts_for_a_script_that_asks_git_for_it(project):
    project.configure({"a": {"run": "[ $(git branch --show-current) != broken ]", "cache": True}})
    project.commit()
    assert project.run().stages["a"].status == "passed"

    project.git("checkout", "-b", "broken")

    assert project.run().stages["a"].status == "failed"
