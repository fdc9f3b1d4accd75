"""Leases on cards, so that no two stages on one machine share one."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ci_lib.results.run import GpuInfo
from ci_lib.system import locks
from ci_lib.system.cancellation import Deadline


def _lock(name: str) -> locks.Lock:
    return locks.Lock(locks.machine_folder() / f"gpu-{re.sub(r'[^A-Za-z0-9-]', '_', name)}.lock")


def _name(vendor: str, card: GpuInfo) -> str:
    """By UUID where there is one: a container that sees only some cards numbers them differently."""
    return f"{vendor}-{card.uuid or card.index}"


@contextmanager
def lease(
    vendor: str, cards: Sequence[GpuInfo], count: int, deadline: Deadline, on_wait: Callable[[], None]
) -> Iterator[list[GpuInfo]]:
    """Hold `count` of `cards`, waiting as long as it takes."""
    names = [_name(vendor, card) for card in cards]
    # Only the holder of the turn may take from these cards, so a stage that needs several is not
    # passed for ever by stages that need one. Taking all or none keeps overlapping sets from deadlock.
    turn = _lock("turn-" + hashlib.sha256(" ".join(sorted(names)).encode()).hexdigest()[:16])
    held = {card: _lock(name) for card, name in zip(cards, names, strict=True)}
    try:
        with deadline.paused() as waiting:
            _wait_until(turn.try_acquire, waiting, on_wait, patience=3)
            taken: list[GpuInfo] = []
            _wait_until(lambda: _take(held, count, taken), waiting, on_wait, patience=0)
        turn.release()
        yield taken
    finally:
        for lock in turn, *held.values():
            lock.release()


def _wait_until(attempt: Callable[[], bool], deadline: Deadline, on_wait: Callable[[], None], patience: int) -> None:
    failures = 0
    while not attempt():
        if failures == patience:
            on_wait()
        failures += 1
        deadline.sleep_briefly()


def _take(held: dict[GpuInfo, locks.Lock], count: int, taken: list[GpuInfo]) -> bool:
    for card, lock in held.items():
        if len(taken) < count and lock.try_acquire():
            taken.append(card)
    if len(taken) == count:
        return True
    while taken:
        held[taken.pop()].release()
    return False
