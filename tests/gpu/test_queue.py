"""The order in which waiting stages get their cards. Each stage is a thread that asks for a lease."""

import threading

import pytest

from ci_lib.gpu.leases import lease
from ci_lib.results.run import GpuInfo
from ci_lib.system import locks
from ci_lib.system.cancellation import Deadline
from tests.support.project import wait_until

CARDS = [GpuInfo(index=index, arch="gfx90a") for index in range(3)]


class Stage(threading.Thread):
    """Asks for cards, and holds them until `end`. Creating one returns once it has them or is waiting."""

    def __init__(self, indices, count):
        super().__init__(daemon=True)
        self.request = ("amd", [CARDS[index] for index in indices], count)
        self.cards = None
        self.has_waited = threading.Event()
        self.may_end = threading.Event()
        self.start()
        wait_until(lambda: self.cards or self.has_waited.is_set())

    def run(self):
        with lease(*self.request, Deadline(), self.has_waited.set) as cards:
            self.cards = [card.index for card in cards]
            self.may_end.wait()

    def end(self):
        wait_until(lambda: self.cards)
        self.may_end.set()
        self.join()


@pytest.mark.parametrize("later_choice", [[0, 1], [1]])
def test_a_stage_that_needs_all_cards_is_not_passed_by_later_ones(later_choice):
    running = Stage([0], 1)
    needs_all = Stage([0, 1], 2)
    later = Stage(later_choice, 1)
    running.end()
    wait_until(lambda: needs_all.cards)
    assert later.cards is None
    needs_all.end()
    later.end()


def test_a_waiting_stage_holds_up_only_the_cards_that_would_suit_it():
    stages = [Stage([0], 1), Stage([0, 1], 2), Stage([0, 1, 2], 1)]
    assert [stage.cards for stage in stages] == [[0], None, [2]]
    for stage in stages:
        stage.end()


def test_stages_whose_cards_overlap_in_a_ring_all_get_them_in_order():
    stages = [Stage([0, 1, 2], 3), Stage([0, 1], 2), Stage([1, 2], 2), Stage([2, 0], 2)]
    for stage in stages:
        stage.end()
    assert list(locks.machine_folder().glob("*.ticket")) == []


def test_the_ticket_of_a_killed_stage_holds_nobody_up():
    ticket = locks.machine_folder() / "gpu-amd-0.0.ticket"
    ticket.touch()
    Stage([0], 1).end()
    assert not ticket.exists()
