"""Which of a build's parameter values overrule the defaults of its commit."""

import json

import pytest

from ci_lib.jenkins.parameters import chosen_parameters, default_fingerprints
from ci_lib.jenkins.protocol import PlanRequest
from tests.simulator.server import BRANCH_EVENT, CAUSES, PARAMETERIZED_TIMER

BY_USER = [CAUSES["user"]]


@pytest.fixture
def choose(project):
    """Return what is chosen, and the warnings, at a commit that changes WHO's default from world to mars."""

    def pipeline_with(default):
        parameters = {"WHO": {"type": "string", "default": default}, "FULL": {"type": "boolean"}}
        schedules = [{"cron": "@daily", "parameters": {"WHO": "world"}}]
        return project.configure({"a": {"run": "true"}}, parameters=parameters, schedules=schedules).load()

    def choose(values, causes, previous_default="world"):
        previous = previous_default and " ".join(default_fingerprints(pipeline_with(previous_default)))
        causes_json = json.dumps([{"_class": kind, "shortDescription": text} for kind, text in causes])
        request = PlanRequest(
            digest="", configuration=(), parameters=values, causes=causes_json, previous_defaults=previous
        )
        warnings = []
        return chosen_parameters(pipeline_with("mars"), request, warnings.append), warnings

    return choose


def test_the_old_default_gives_way_with_a_warning_and_other_values_stay(choose):
    chosen, (warning,) = choose({"WHO": "world", "FULL": True}, BY_USER)

    assert chosen == {"FULL": True}
    assert "default of WHO from 'world' to 'mars'" in warning


def test_the_old_default_can_be_chosen_once_a_build_has_had_the_new_one(choose):
    assert choose({"WHO": "world"}, BY_USER, previous_default="mars") == ({"WHO": "world"}, [])


def test_a_value_that_never_was_the_default_was_chosen(choose):
    assert choose({"WHO": "venus"}, BY_USER) == ({"WHO": "venus"}, [])


@pytest.mark.parametrize("cause", [BRANCH_EVENT, CAUSES["push"], CAUSES["timer"]])
def test_a_push_or_a_timer_chooses_nothing_even_without_a_previous_build(choose, cause):
    assert choose({"WHO": "world"}, [cause], previous_default=None) == ({}, [])


def test_a_push_that_joins_a_users_queued_build_does_not_undo_their_choice(choose):
    assert choose({"WHO": "venus"}, [*BY_USER, BRANCH_EVENT]) == ({"WHO": "venus"}, [])


def test_a_schedule_may_set_the_old_default(choose):
    assert choose({"WHO": "world"}, [PARAMETERIZED_TIMER]) == ({"WHO": "world"}, [])


def test_a_default_of_several_lines_is_recognised_as_a_form_sends_it(choose):
    chosen, warnings = choose({"WHO": "one\r\ntwo"}, BY_USER, previous_default="one\ntwo")

    assert (chosen, len(warnings)) == ({}, 1)
