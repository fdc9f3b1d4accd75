"""Which stages of a local run start, and when."""

import pytest

from ci_lib.errors import UsageError
from tests.support.machine import succeeded
from tests.support.project import statuses


def wait_for_each_other(folder, own, other):
    """Return a script that ends only once the stage `other` has started, and so must run beside it."""
    return f"touch {folder}/{own}; until test -e {folder}/{other}; do sleep 0.02; done"


def test_a_stage_starts_once_its_own_needs_pass_while_others_still_run(project, tmp_path):
    stages = {
        "slow": {"run": wait_for_each_other(tmp_path, "slow", "second")},
        "first": {"run": "true"},
        "second": {"needs": "first", "run": wait_for_each_other(tmp_path, "second", "slow")},
    }
    succeeded(project.configure(stages, defaults={"timeout": "2m"}).run(jobs=2))


def test_one_job_runs_the_stages_one_at_a_time_in_the_order_written(project, tmp_path):
    script = f"echo $CI_STAGE >> {tmp_path}/order; sleep 0.05; echo $CI_STAGE >> {tmp_path}/order"
    succeeded(project.configure({name: {"run": script} for name in "cab"}).run(jobs=1))
    assert (tmp_path / "order").read_text().split() == list("ccaabb")


def test_a_failure_blocks_what_needs_it_lets_the_rest_finish_and_outranks_a_fault(project):
    stages = {
        "bad": {"run": "false"},
        "child": {"needs": "bad", "run": "true"},
        "grandchild": {"after": "child", "run": "true"},
        "sick": {"gpu": {"vendor": "other", "check": "false"}, "run": "true"},
        "sibling": {"run": "true"},
    }
    result = project.configure(stages).run(jobs=1)
    assert list(statuses(result).values()) == ["failed", "blocked", "blocked", "fault", "passed"]
    assert result.exit_code == 1


def test_a_skipped_stage_skips_what_needs_it_but_not_what_comes_after(project):
    stages = {
        "off": {"when": "branch == 'other'", "run": "false", "secrets": {"UNSET_TOKEN": "id"}},
        "needs": {"needs": "off", "run": "false"},
        "after": {"after": "off", "run": "true"},
        "allowed": {"allow_failure": True, "run": "false"},
    }
    result = succeeded(project.configure(stages).run())
    assert statuses(result) == {"off": "skipped", "needs": "skipped", "after": "passed", "allowed": "failed"}


@pytest.mark.parametrize(
    ("secrets", "disk", "message"), [({"UNSET_TOKEN": "id"}, "0", "UNSET_TOKEN"), ({}, "lots", "CI_LIB_MIN_FREE_DISK")]
)
def test_what_would_stop_a_late_stage_stops_the_run_before_the_first(project, monkeypatch, secrets, disk, message):
    monkeypatch.setenv("CI_LIB_MIN_FREE_DISK", disk)
    project.configure({"a": {"run": "true"}, "b": {"needs": "a", "run": "true", "secrets": secrets}})
    with pytest.raises(UsageError, match=message):
        project.run()
    assert not project.latest.exists()
