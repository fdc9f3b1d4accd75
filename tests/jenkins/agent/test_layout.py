"""The phases and lanes that `plan` arranges a build's stages in."""

import itertools
import random

import pytest

from ci_lib.jenkins.agent.layout import MOST_POLLING_STAGES, StageNode, lay_out


def picture(*stages):
    """Return each phase's title with the titles of its lanes."""
    phases = {}
    for placement in lay_out(stages):
        lanes = phases.setdefault(placement.phase, [])
        if placement.lane not in lanes:
            lanes.append(placement.lane)
    return phases


def awaited(*stages):
    return {placement.id: placement.awaits for placement in lay_out(stages) if placement.awaits}


def test_stages_that_all_wait_for_each_other_form_phases_and_never_poll():
    stages = (
        StageNode("build"),
        StageNode("test.a", ("build",)),
        StageNode("test.b", ("build",)),
        StageNode("perf", ("test.a", "test.b")),
    )

    assert picture(*stages) == {"build": ["build"], "test": ["test.a", "test.b"], "perf": ["perf"]}
    assert awaited(*stages) == {}


def test_a_stage_is_drawn_beneath_its_need_and_waits_for_no_other_architecture():
    stages = (
        StageNode("build.a"),
        StageNode("build.old", skipped=True),
        StageNode("build.b"),
        StageNode("test.a", ("build.a",)),
        StageNode("test.b", ("build.b",)),
    )

    assert picture(*stages) == {"build, test": ["build.a", "test.a", "build.b", "test.b", "build.old"]}
    assert awaited(*stages) == {"test.a": ("build.a",), "test.b": ("build.b",)}


def test_a_skipped_stage_makes_nothing_poll_but_keeps_its_neighbours_in_order():
    stages = (
        StageNode("docs", skipped=True),
        StageNode("build"),
        StageNode("sign", ("build",), skipped=True),
        StageNode("publish", ("sign",)),
    )

    assert [placement.id for placement in lay_out(stages)] == ["build", "docs", "sign", "publish"]
    assert awaited(*stages) == {}


def test_a_long_chain_beside_another_stage_shares_a_lane_instead_of_polling():
    chain = [StageNode(f"s{number}", (f"s{number - 1}",) if number else ()) for number in range(200)]

    assert list(picture(StageNode("lint"), *chain).values()) == [["lint", "s0 to s199"]]
    assert awaited(StageNode("lint"), *chain) == {}


def random_stages(dice):
    stages = []
    for number in range(dice.choice([1, 3, 8, 20, 3 * MOST_POLLING_STAGES])):
        candidates = stages[-dice.choice([1, 3, len(stages)]) :]
        needs = dice.sample(candidates, min(len(candidates), dice.choice([0, 1, 1, 1, 2, 4])))
        name = dice.choice(["build", "test", "perf"])
        stages.append(StageNode(f"{name}.{number}", tuple(need.id for need in needs), dice.random() < 0.25))
    return stages


def earliest_starts(stages, seconds):
    """Return when each stage that runs would start if it waited for its own needs alone."""
    starts, ends = {}, {}
    for stage in stages:
        starts[stage.id] = max((ends[need] for need in stage.needs), default=0)
        ends[stage.id] = starts[stage.id] + seconds[stage.id]
    return {stage.id: starts[stage.id] for stage in stages if not stage.skipped}


def starts_as_placed(stages, placements, seconds):
    """Return when each stage that runs starts if phases and lanes are walked as the Jenkinsfile walks them."""
    written_order = {stage.id: number for number, stage in enumerate(stages)}
    starts, ends = {}, {}
    for _, in_phase in itertools.groupby(placements, key=lambda placement: placement.phase):
        phase = list(in_phase)
        phase_start = max(ends.values(), default=0)
        before_in_lane = {
            later.id: [earlier.id] for earlier, later in itertools.pairwise(phase) if earlier.lane == later.lane
        }
        # A wait for a stage that is written later, or that is in a later phase, raises KeyError.
        for placement in sorted(phase, key=lambda placement: written_order[placement.id]):
            waits_for = [*placement.awaits, *before_in_lane.get(placement.id, [])]
            starts[placement.id] = max([phase_start, *(ends[other] for other in waits_for)])
            ends[placement.id] = starts[placement.id] + seconds[placement.id]
    return {stage.id: starts[stage.id] for stage in stages if not stage.skipped}


@pytest.mark.parametrize("seed", range(4))
def test_every_stage_is_placed_once_and_starts_exactly_when_its_own_needs_end(seed):
    dice = random.Random(seed)
    for _ in range(100):
        stages = random_stages(dice)
        seconds = {stage.id: 0 if stage.skipped else dice.randint(1, 1000) for stage in stages}

        placements = lay_out(stages)

        assert sorted(placement.id for placement in placements) == sorted(stage.id for stage in stages)
        assert starts_as_placed(stages, placements, seconds) == earliest_starts(stages, seconds)
        # The Jenkinsfile groups by title, so a title that came back would join two phases or lanes.
        for title_of in (lambda placement: placement.phase), (lambda placement: placement.lane):
            titles = [title for title, _ in itertools.groupby(placements, key=title_of)]
            assert len(titles) == len(set(titles))
