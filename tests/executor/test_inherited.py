"""A change's failed tests run again on its base, and only those that fail there in the same way are inherited."""

import shutil

import pytest

from tests.support import blame
from tests.support.gpus import breaking_script
from tests.support.project import Project
from tests.support.suites import fake_gpus, results_by_id, verdicts

BROKEN = "echo 'error: expected 4, got 5'; exit 1"


@pytest.fixture
def red_main(project):
    """Return a function that records a main branch on which `old` fails and `good` passes."""

    def record(old=BROKEN, **keys):
        blame.configure(project, **keys)
        blame.write_checks(project, "old", "good")
        blame.write_library(project, old=old, good="true")
        return blame.record_main(project)

    return record


def test_new_failures_are_told_from_inherited_ones(project, red_main):
    base = red_main()
    blame.write_library(project, good="echo 'error: the change'; exit 1")
    project.commit()

    stage = project.run().stages["test"]

    results = results_by_id(project)
    assert (results["old"]["status"], results["old"]["base"]) == ("inherited", base)
    assert results["good"]["status"] == "failed"
    assert results["good"]["on_base"] == f"it passes on the base, {base[:10]}"
    assert stage.reason == f"1 new test failure, 1 inherited from main ({base[:10]}); new: good"
    assert (stage.tests.failed, stage.tests.inherited, stage.tests.passed) == (1, 1, 0)
    assert "expected 4, got 5" in (project.latest / "artifacts/test/ci-lib-base.log").read_text()
    assert project.git("status", "--porcelain") == ""
    assert list((project.root / ".ci-lib/work").iterdir()) == []


@pytest.mark.parametrize(("setting", "status"), [("fail", "failed"), ("warn", "passed")])
def test_the_suite_says_what_an_inherited_failure_does_to_the_stage(project, red_main, setting, status):
    red_main(suite={"inherited": setting}, fail_fast=setting == "warn")
    project.commit()

    stage = project.run().stages["test"]

    assert str(stage.status) == status
    assert verdicts(project) == {"old": "inherited: failure", "good": "passed"}


def test_a_pass_with_an_inherited_failure_is_not_reused_on_main(project, red_main):
    red_main(suite={"inherited": "warn"}, stage={"cache": True})
    assert str(project.run().status) == "passed"
    project.git("switch", "--quiet", "main")
    project.commit()

    assert str(project.run().status) == "failed"
    assert verdicts(project)["old"] == "failed: failure"


def test_a_tag_inherits_nothing(project, red_main):
    red_main(suite={"inherited": "warn"})
    project.commit()
    project.git("tag", "v1")
    project.git("switch", "--quiet", "--detach", "v1")

    assert str(project.run().status) == "failed"


def test_uncommitted_edits_of_main_are_a_change_to_its_last_commit(project, red_main):
    base = red_main()
    project.git("switch", "--quiet", "main")
    project.write("notes.txt", "an edit")

    project.run()

    assert results_by_id(project)["old"]["base"] == base


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'error: expected 4, got 6'; exit 1", "expected 4, got 5' there, and not"),
        (f"echo 'error: another check'; {BROKEN}", "it does not print"),
        ("echo 'error: expected 4, got 5'; kill -SEGV $$", "its cause there is 'failure'"),
    ],
)
def test_a_failure_that_differs_from_the_bases_is_new(project, red_main, script, words):
    red_main(suite={"inherited": "warn"})
    blame.write_library(project, old=script)

    assert str(project.run().status) == "failed"
    assert words in results_by_id(project)["old"]["on_base"]


def test_numbers_that_vary_on_the_base_too_do_not_make_a_failure_new(project, red_main):
    red_main(old='echo "error: off by $SRANDOM in $PWD at $CI_COMMIT"; exit 1')
    project.commit()

    project.run()

    assert verdicts(project)["old"] == "inherited: failure"


@pytest.mark.parametrize(
    "change",
    [{"env": {"MODE": "bad"}}, {"run": "echo bad > mode"}, {"run": "bash setup.sh"}],
    ids=["env", "step", "script"],
)
def test_a_test_that_the_configuration_or_a_script_breaks_is_not_inherited(project, change):
    blame.configure(project, stage={"run": "bash setup.sh"})
    project.write("setup.sh", "true")
    blame.write_checks(project, "mode")
    blame.write_library(project, mode='[ "$MODE" != bad ] && [ ! -e "$CI_CHECKOUT/mode" ]')
    blame.record_main(project)
    blame.configure(project, stage=change)
    project.write("setup.sh", "echo bad > mode")

    project.run()

    assert "it passes on the base" in results_by_id(project)["mode"]["on_base"]


def test_a_test_that_the_dockerfile_or_a_mounted_file_breaks_is_not_inherited(project, image):
    stage = {"image": "ci", "container": {"mounts": [{"source": "data", "target": "/data"}]}}
    blame.configure(project, stage=stage, images={"ci": {"dockerfile": "docker/Dockerfile"}})
    project.write("docker/Dockerfile", f"FROM {image}\nENV MODE=good\n")
    project.write("data/mode", "good")
    blame.write_checks(project, "image", "mount", "old")
    blame.write_library(project, image='[ "$MODE" = good ]', mount="grep good /data/mode", old=BROKEN)
    blame.record_main(project)
    project.write("docker/Dockerfile", f"FROM {image}\nENV MODE=bad\n")
    project.write("data/mode", "bad")
    project.commit()

    project.run()

    assert verdicts(project) == {"image": "failed: failure", "mount": "failed: failure", "old": "inherited: failure"}


@pytest.mark.parametrize("keys", [{}, {"benchmarks": {"b": {"run": "true", "format": "ckprofiler"}}}])
def test_what_the_change_leaves_running_cannot_make_the_base_fail(project, tmp_path, keys):
    lock = tmp_path / "gpu-memory"
    blame.configure(project)
    blame.write_checks(project, "allocate")
    blame.write_library(project, allocate=f"flock --nonblock {lock} true")
    blame.record_main(project)
    hog = f"flock {lock} sleep 600 >/dev/null 2>&1 & while flock --nonblock {lock} true; do sleep 0.05; done"
    blame.configure(project, stage={"run": hog, **keys})

    project.run()

    assert "it passes on the base" in results_by_id(project)["allocate"]["on_base"]


def test_the_base_is_the_nearest_recorded_commit_before_the_merge_base(project, red_main):
    base = red_main()
    project.git("switch", "--quiet", "main")
    project.commit("not built")
    project.git("branch", "--force", "change")
    blame.write_library(project, old="true")
    project.commit("a later fix")
    project.run()
    project.git("switch", "--quiet", "change")

    project.run()

    assert results_by_id(project)["old"]["base"] == base


def test_a_base_that_did_not_build_excuses_nothing(project, red_main):
    red_main()
    project.git("switch", "--quiet", "main")
    project.git("mv", "lib", "moved")
    project.commit()
    project.run()
    project.git("switch", "--quiet", "--create", "repair")
    project.git("mv", "moved", "lib")

    project.run()

    assert "has no debs, since build did not pass there" in results_by_id(project)["old"]["on_base"]


def test_a_base_whose_debs_are_gone_excuses_nothing(project, red_main, tmp_path):
    red_main(suite={"inherited": "warn"})
    shutil.rmtree(next((tmp_path / "home").glob("**/blobs")))

    assert str(project.run().status) == "failed"
    assert "is missing from the store" in results_by_id(project)["old"]["on_base"]


def test_a_base_that_hangs_gets_the_timeout_of_the_change(project, red_main, tmp_path):
    marker = tmp_path / "hang"
    red_main(old=f"if [ -e {marker} ]; then sleep 600; fi; exit 1")
    marker.touch()
    blame.configure(project, stage={"timeout": "5s"})
    blame.write_library(project, old="exit 1")

    project.run()

    assert "the stage timed out" in results_by_id(project)["old"]["on_base"]


def test_a_base_finds_the_debs_that_its_build_took_from_the_shared_cache(project, red_main, tmp_path):
    red_main(store={"url": str(tmp_path / "shared")})
    own_blobs = next((tmp_path / "home").glob("**/blobs"))
    shutil.move(own_blobs, tmp_path / "shared" / own_blobs.parent.name / "blobs")

    project.run()

    assert verdicts(project)["old"] == "inherited: failure"


def test_a_shallow_clone_says_why_it_has_no_base(project, red_main, tmp_path):
    red_main()
    project.commit()
    project.git("clone", "--quiet", "--depth=1", "--no-single-branch", project.root.as_uri(), tmp_path / "shallow")
    clone = Project(tmp_path / "shallow")

    clone.run()

    assert "shallow clone" in results_by_id(clone)["old"]["on_base"]


def test_a_record_with_other_parameters_is_no_base(project, red_main):
    red_main(parameters={"MODE": {"type": "string", "default": "usual"}})

    project.run(parameters={"MODE": "other"})

    assert "with these parameters" in results_by_id(project)["old"]["on_base"]


def test_a_test_that_the_base_leaves_out_is_new(project, red_main):
    red_main(suite={"exclude": "old"})
    blame.configure(project)

    project.run()

    assert "it did not run on the base" in results_by_id(project)["old"]["on_base"]


def test_a_shard_finds_its_test_in_a_base_that_had_other_shards(project, red_main):
    red_main(stage={"shards": 3})
    blame.configure(project, stage={"shards": 2})

    project.run()

    assert verdicts(project) == {"old": "inherited: failure", "good": "passed"}


def test_the_base_gets_the_stages_own_card(project, red_main, tmp_path, monkeypatch):
    fake_gpus(tmp_path, monkeypatch, 2)
    cards = tmp_path / "cards"
    red_main(old=f'echo "$ROCR_VISIBLE_DEVICES" >> {cards}; {BROKEN}', stage={"gpu": "amd"})
    cards.unlink()

    project.run()

    own_card, card_of_base = cards.read_text().split()
    assert own_card == card_of_base
    assert verdicts(project)["old"] == "inherited: failure"


def test_a_change_that_asks_for_other_cards_has_no_base(project, red_main, tmp_path, monkeypatch):
    fake_gpus(tmp_path, monkeypatch, 2)
    red_main(stage={"gpu": {"vendor": "amd", "count": 2}})
    blame.configure(project, stage={"gpu": "amd"})

    project.run()

    assert "another agent or GPU" in results_by_id(project)["old"]["on_base"]


def test_a_card_that_breaks_under_the_base_excuses_nothing(project, red_main, tmp_path, monkeypatch):
    fake_gpus(tmp_path, monkeypatch, 1)
    red_main(suite={"inherited": "warn"}, stage={"gpu": "amd"}, old=breaking_script())
    fake_gpus(tmp_path, monkeypatch, 1)
    blame.write_library(project, old="exit 1")

    stage = project.run().stages["test"]

    assert not stage.status.succeeded
    assert stage.tests.inherited == 0
