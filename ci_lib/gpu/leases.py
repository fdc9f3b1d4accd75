"""Leases on cards, so that no two stages on one machine share a card.

Stages get cards in the order in which they asked. A stage leaves a ticket for each card that would suit it, and takes
only cards for which nobody holds an earlier ticket. So the stage that has waited longest waits only for running stages,
however many cards it needs. No stage holds a card while it waits, so there is no deadlock.
"""

import re
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ci_lib.results.run import GpuInfo
from ci_lib.system import locks
from ci_lib.system.cancellation import Deadline

# A stage that finds free cards holds its tickets only for a moment, which is no wait worth announcing.
_UNANNOUNCED_TRIES = 3


@contextmanager
def lease(
    vendor: str, cards: Sequence[GpuInfo], count: int, deadline: Deadline, on_wait: Callable[[], None]
) -> Iterator[list[GpuInfo]]:
    """Hold `count` of the cards until the block ends.

    The wait for them has no limit, and does not count against the deadline. `on_wait` is called if there is a wait.
    """
    # The clock is the whole machine's, and the digits sort as the times do.
    ticket_number = f"{time.monotonic_ns():020}-{uuid.uuid4().hex}"
    claims = [_Claim(vendor, card, ticket_number) for card in cards]
    try:
        with deadline.paused() as waiting, ExitStack() as tickets:
            for claim in claims:
                tickets.enter_context(claim.holding_ticket(waiting))
            leased_cards = _wait_for_cards(claims, count, waiting, on_wait)
        yield leased_cards
    finally:
        for claim in claims:
            claim.card_lock.release()


class _Claim:
    """One stage's place in the queue for one card. A ticket is a locked file, so it ends with its holder."""

    def __init__(self, vendor: str, card: GpuInfo, ticket_number: str) -> None:
        # The UUID is better where there is one, since a container that sees only some cards numbers them differently.
        card_name = re.sub(r"[^A-Za-z0-9-]", "_", f"gpu-{vendor}-{card.uuid or card.index}")
        folder = locks.machine_folder()
        self.card = card
        self.card_lock = locks.Lock(folder / f"{card_name}.lock")
        self._ticket = folder / f"{card_name}.{ticket_number}.ticket"
        self._all_tickets = f"{card_name}.*.ticket"

    @contextmanager
    def holding_ticket(self, deadline: Deadline) -> Iterator[None]:
        ticket_lock = locks.Lock(self._ticket)
        try:
            # Another stage may look at the new file before it is locked, and remove it as abandoned.
            while not ticket_lock.try_acquire():
                deadline.sleep_briefly()
            yield
        finally:
            ticket_lock.release()
            self._ticket.unlink(missing_ok=True)

    def is_first(self) -> bool:
        tickets = self._ticket.parent.glob(self._all_tickets)
        return not any(_is_in_use(ticket) for ticket in tickets if ticket.name < self._ticket.name)


def _is_in_use(ticket: Path) -> bool:
    """Return whether a stage still waits with this ticket, and remove the ticket if not."""
    if locks.is_held(ticket):
        return True
    # Only its owner may remove it, and one that stays does no harm. The lock keeps a new ticket's owner from taking it.
    abandoned = locks.Lock(ticket)
    if abandoned.try_acquire(create=False):
        with suppress(OSError):
            ticket.unlink()
        abandoned.release()
    return False


def _wait_for_cards(
    claims: Sequence[_Claim], count: int, deadline: Deadline, on_wait: Callable[[], None]
) -> list[GpuInfo]:
    failed_tries = 0
    while True:
        cards = _try_locking(claims, count)
        if cards is not None:
            return cards
        if failed_tries == _UNANNOUNCED_TRIES:
            on_wait()
        failed_tries += 1
        deadline.sleep_briefly()


def _try_locking(claims: Sequence[_Claim], count: int) -> list[GpuInfo] | None:
    """Lock `count` cards and return them, or lock none."""
    locked: list[_Claim] = []
    for claim in claims:
        if len(locked) < count and claim.is_first() and claim.card_lock.try_acquire():
            locked.append(claim)
    if len(locked) == count:
        return [claim.card for claim in locked]
    for claim in locked:
        claim.card_lock.release()
    return None
