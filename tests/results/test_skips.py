"""The cause of a skip, in `run.json` and in a plan's job, whichever release wrote them."""

import json

import pytest

from ci_lib.plan.model import Job
from ci_lib.results.run import RunResult
from ci_lib.results.skips import SkipCause

# These are spelt out, not imported: they are what the first release stored, whatever the constants come to say.
FIRST_RELEASE_SENTENCES = [
    ("not selected", SkipCause.NOT_SELECTED),
    ("it needs a secret, and a fork's build gets none", SkipCause.FORK),
    ("a fork's build runs nothing on the host (see jenkins.fork_host_stages)", SkipCause.FORK),
    ("it needs a stage that a fork's build may not run", SkipCause.FORK),
]


def read_stage_of_run_json(**fields):
    run = {"format": 1, "status": "passed", "stages": {"lint": {"status": "skipped", **fields}}}
    return RunResult.parse(json.dumps(run).encode(), "run.json").stages["lint"]


def read_job_of_plan(**fields):
    job = {"id": "lint", "action": "skipped", "stage": {}, **fields}
    return Job.model_validate_json(json.dumps(job))


@pytest.fixture(params=[read_stage_of_run_json, read_job_of_plan])
def read_skipped(request):
    """A function that reads a skipped stage with these fields from one of the two stored formats."""
    return request.param


@pytest.mark.parametrize(("sentence", "cause"), FIRST_RELEASE_SENTENCES)
def test_a_record_of_the_first_release_gets_its_cause_from_the_sentence(read_skipped, sentence, cause):
    skipped = read_skipped(reason=sentence)
    assert skipped.skip_cause is cause
    assert skipped.reason == sentence
    assert skipped.is_selected == (cause is not SkipCause.NOT_SELECTED)


def test_any_other_sentence_gives_no_cause(read_skipped):
    skipped = read_skipped(reason="its tests were not selected")
    assert skipped.skip_cause is None
    assert skipped.is_selected


@pytest.mark.parametrize("later_cause", ["over-budget", {"kind": "over-budget"}])
def test_an_unknown_cause_of_a_later_release_is_passed_over(read_skipped, later_cause):
    skipped = read_skipped(reason="it would cost too much", skip_cause=later_cause)
    assert skipped.skip_cause is None
    assert skipped.reason == "it would cost too much"


@pytest.mark.parametrize("cause", SkipCause)
def test_a_reworded_sentence_keeps_its_cause(read_skipped, cause):
    skipped = read_skipped(reason="in other words", skip_cause=cause.value)
    assert skipped.skip_cause is cause
    saved_again = skipped.model_dump_json(by_alias=True)
    assert type(skipped).model_validate_json(saved_again).skip_cause is cause


def test_a_stored_cause_outranks_the_sentence(read_skipped):
    assert read_skipped(reason="not selected", skip_cause="condition").skip_cause is SkipCause.CONDITION


def test_the_result_of_a_skipped_job_has_the_jobs_cause():
    job = read_job_of_plan(reason="in other words", skip_cause="fork")
    assert job.skipped_result.skip_cause is SkipCause.FORK
