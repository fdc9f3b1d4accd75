"""The search, on commits whose runs are made up."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_lib.bisection.graph import CommitGraph
from ci_lib.bisection.model import TEST_FAILED, Result, Untestable, order_in_round
from ci_lib.bisection.search import Search
from ci_lib.bisection.sign_test import SignTest
from ci_lib.bisection.symptoms import Failure, Slowdown

TIME = Result("N=1", "time")


class Runner:
    """`sample` gets a commit and the number of runs so far."""

    def __init__(self, sample, stored=(), broken=()):
        self.sample = sample
        self.stored = set(stored)
        self.broken = set(broken)
        self.built = set()
        self.runs = 0

    def is_stored(self, commit):
        return commit in self.stored

    def run_rounds(self, commits, cases, wants_more):
        self.built |= set(commits) - self.stored
        for commit in self.broken.intersection(commits):
            raise Untestable(commit, "it does not build")
        number = 0
        while wants_more({commit: self.run(commit, cases) for commit in order_in_round(commits, number)}):
            number += 1

    def run(self, commit, cases):
        self.runs += 1
        sample = self.sample(commit, self.runs)
        return {result: value for result, value in sample.items() if cases is None or result.case in cases}


def line(length):
    """Return the commits "1" to `length`, after the good commit "0"."""
    return CommitGraph("0", {str(number): [str(number - 1)] for number in range(1, length + 1)})


def names(first, last):
    return tuple(str(number) for number in range(first, last + 1))


def failing_from(culprit):
    return lambda commit, _runs: {TEST_FAILED: float(int(commit) >= culprit)}


def search(graph, runner, symptom=Failure):
    return Search(graph, symptom(runner, graph.good, graph.bad, 300)).run()


@pytest.mark.parametrize("length", [1, 2, 3, 16, 1000])
def test_a_certain_failure_takes_one_build_for_each_halving_and_one_for_each_end(length):
    for culprit in {1, length // 3 + 1, length}:
        runner = Runner(failing_from(culprit))

        verdict = search(line(length), runner)

        assert (verdict.culprit, verdict.candidates) == (str(culprit), (str(culprit),))
        assert len(runner.built) <= math.ceil(math.log2(length)) + 2


@pytest.mark.parametrize("culprit", [1, 2, 40, 64])
def test_a_flaky_test_takes_more_runs_but_no_more_builds(culprit):
    chance = random.Random(culprit).random
    runner = Runner(lambda commit, _: {TEST_FAILED: float(chance() < (0.3 if int(commit) >= culprit else 0.02))})

    assert search(line(64), runner).culprit == str(culprit)
    assert len(runner.built) <= 9


def test_stored_commits_are_used_up_before_any_is_built():
    runner = Runner(failing_from(23), stored=names(0, 64)[::4])

    assert search(line(64), runner).culprit == "23"
    assert runner.built == {"22", "23"}


@st.composite
def graphs(draw):
    """Return a history with merges, in which some branches start before the good commit."""
    commits = ["older", "good"]
    parents = {}
    for name in names(1, draw(st.integers(1, 20))):
        parents[name] = draw(st.lists(st.sampled_from(commits[-5:]), min_size=1, max_size=2, unique=True))
        commits.append(name)
    merged = {parent for own_parents in parents.values() for parent in own_parents}
    parents["tip"] = [commit for commit in commits[1:] if commit not in merged]
    return CommitGraph("good", parents)


@settings(max_examples=60)
@given(graphs(), st.data())
def test_any_commit_or_merge_of_any_history_is_found_or_is_among_the_candidates(graph, data):
    culprit = data.draw(st.sampled_from(graph.commits))
    broken = data.draw(st.sets(st.sampled_from(graph.commits[:-1]), max_size=3))
    mask = graph.mask_of([culprit])
    runner = Runner(lambda commit, _: {TEST_FAILED: float(graph.ancestors_of(commit) & mask > 0)}, broken=broken)

    verdict = search(graph, runner)

    assert culprit in verdict.candidates
    assert verdict.culprit in (culprit, None)
    if broken.isdisjoint([culprit, *graph.parents[culprit]]):
        assert verdict.culprit == culprit


def test_a_stretch_that_does_not_build_is_stepped_round_in_few_builds():
    runner = Runner(failing_from(60), broken=names(15, 50))

    assert search(line(64), runner).culprit == "60"
    assert len(runner.built) <= 14


def test_a_culprit_among_commits_that_do_not_build_gives_a_range():
    runner = Runner(failing_from(30), broken=names(10, 49))

    verdict = search(line(64), runner)

    assert (verdict.culprit, verdict.candidates) == (None, names(10, 50))
    assert len(runner.built) <= 20


@pytest.mark.parametrize(("culprit", "words"), [(0, "fails at the good end too"), (99, "did not fail at the bad end")])
def test_ends_that_do_not_differ_end_the_search_before_any_other_build(culprit, words):
    runner = Runner(failing_from(culprit))

    verdict = search(line(16), runner)

    assert (verdict.culprit, verdict.candidates, runner.built) == (None, (), {"0", "16"})
    assert words in verdict.reason


@pytest.mark.parametrize("turning_point", range(6, 30, 3))
def test_a_machine_that_starts_to_fail_every_run_blames_no_other_commit(turning_point):
    runner = Runner(lambda commit, runs: {TEST_FAILED: float(int(commit) >= 45 or runs > turning_point)})

    verdict = search(line(64), runner)

    assert verdict.culprit in ("45", None)
    assert "45" in verdict.candidates


def test_a_commit_without_the_test_is_good_only_if_the_good_end_lacks_it_too():
    added_late = Runner(lambda commit, _: {TEST_FAILED: 1.0} if int(commit) >= 5 else {})
    removed_for_a_while = Runner(lambda commit, runs: {} if commit in names(7, 9) else failing_from(3)(commit, runs))

    assert search(line(16), added_late).culprit == "5"
    assert search(line(16), removed_for_a_while).culprit == "3"


def test_a_slowdown_is_found_among_noisy_cases_on_a_machine_that_slows_down_by_more():
    noise = random.Random(1).gauss

    def sample(commit, runs):
        drift = 0.002 * runs + 0.2 * (runs > 40)
        others = {Result(f"N={number}", "time"): noise(drift, 0.2) for number in range(2, 30)}
        return {**others, TIME: noise(drift, 0.004) + 0.05 * (int(commit) >= 21)}

    assert search(line(64), Runner(sample), Slowdown).culprit == "21"


def test_a_gradual_slowdown_has_no_culprit():
    verdict = search(line(32), Runner(lambda commit, _: {TIME: 0.002 * int(commit)}), Slowdown)

    assert (verdict.culprit, verdict.candidates) == (None, names(1, 32))


def test_a_branch_from_before_a_speed_up_is_not_blamed_for_lacking_it():
    side = {"s1": ["older"], **{f"s{number}": [f"s{number - 1}"] for number in range(2, 9)}}
    graph = CommitGraph("good", {**side, "merge": ["good", "s8"], "culprit": ["merge"], "bad": ["culprit"]})
    runner = Runner(lambda commit, _: {TIME: 0.1 * (commit not in ("good", "merge"))})

    assert search(graph, runner, Slowdown).culprit == "culprit"


def test_the_sign_test_rarely_finds_a_difference_between_equal_commits():
    generator = random.Random(0)
    false_alarms = 0
    for _ in range(1000):
        test = SignTest(20, of_failures=True)
        while not test.is_decided and test.rounds < 100:
            test.add(generator.getrandbits(1) - generator.getrandbits(1))
        false_alarms += test.shows_worse

    assert false_alarms <= 1000 / 20
