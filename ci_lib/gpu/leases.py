"""Leases on cards, so that no two stages on one machine share a card."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from ci_lib.results.run import GpuInfo
from ci_lib.system import locks
from ci_lib.system.cancellation import Deadline

# A stage that finds free cards holds the turn only for a moment, which is no wait worth announcing.
_UNANNOUNCED_TRIES_FOR_TURN = 3
_TURN_NAME_DIGITS = 16


@contextmanager
def lease(
    vendor: str, cards: Sequence[GpuInfo], count: int, deadline: Deadline, on_wait: Callable[[], None]
) -> Iterator[list[GpuInfo]]:
    """Hold `count` of the cards until the block ends.

    The wait for them has no limit, and does not count against the deadline. `on_wait` is called if there is
    a wait, perhaps more than once.
    """
    card_locks = {card: _lock(_card_name(vendor, card)) for card in cards}
    # Only the holder of the turn may lease from these cards, so that a stage that needs several is not
    # passed for ever by stages that need one.
    turn = _lock(_turn_name(vendor, cards))
    try:
        with deadline.paused() as waiting:
            _wait_for_turn(turn, waiting, on_wait)
            leased_cards = _wait_for_cards(card_locks, count, waiting, on_wait)
        turn.release()
        yield leased_cards
    finally:
        turn.release()
        for lock in card_locks.values():
            lock.release()


def _wait_for_turn(turn: locks.Lock, deadline: Deadline, on_wait: Callable[[], None]) -> None:
    failed_tries = 0
    while not turn.try_acquire():
        if failed_tries == _UNANNOUNCED_TRIES_FOR_TURN:
            on_wait()
        failed_tries += 1
        deadline.sleep_briefly()


def _wait_for_cards(
    card_locks: Mapping[GpuInfo, locks.Lock], count: int, deadline: Deadline, on_wait: Callable[[], None]
) -> list[GpuInfo]:
    cards = _try_locking(card_locks, count)
    if cards is None:
        on_wait()
    while cards is None:
        deadline.sleep_briefly()
        cards = _try_locking(card_locks, count)
    return cards


def _try_locking(card_locks: Mapping[GpuInfo, locks.Lock], count: int) -> list[GpuInfo] | None:
    """Lock `count` cards and return them, or lock none. Keeping fewer could deadlock with another stage."""
    locked_cards: list[GpuInfo] = []
    for card, lock in card_locks.items():
        if len(locked_cards) < count and lock.try_acquire():
            locked_cards.append(card)
    if len(locked_cards) == count:
        return locked_cards
    for card in locked_cards:
        card_locks[card].release()
    return None


def _card_name(vendor: str, card: GpuInfo) -> str:
    # The UUID is better where there is one, since a container that sees only some cards numbers them differently.
    return f"{vendor}-{card.uuid or card.index}"


def _turn_name(vendor: str, cards: Sequence[GpuInfo]) -> str:
    card_names = sorted(_card_name(vendor, card) for card in cards)
    digest = hashlib.sha256(" ".join(card_names).encode()).hexdigest()
    return f"turn-{digest[:_TURN_NAME_DIGITS]}"


def _lock(name: str) -> locks.Lock:
    safe_name = re.sub(r"[^A-Za-z0-9-]", "_", name)
    return locks.Lock(locks.machine_folder() / f"gpu-{safe_name}.lock")
