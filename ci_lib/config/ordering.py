"""Puts cells in an order in which they can run. `waits_for` maps each cell's id to the ids that it waits for."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter


def find_cycle(waits_for: Mapping[str, list[str]]) -> list[str]:
    """Return cells of which each waits for the next and the last is the first, or [] if there is no such cycle."""
    try:
        TopologicalSorter(waits_for).prepare()
    except CycleError as error:
        # graphlib puts each cell before the one that waits for it.
        cycle = error.args[1]
        return list(reversed(cycle))
    return []


def in_written_order(waits_for: Mapping[str, list[str]]) -> list[str]:
    """Return the cells as their author wrote them, except that each comes after those that it waits for."""
    # A dictionary serves as a set that keeps its order.
    placed: dict[str, None] = {}
    # A stack takes the place of recursion, which a chain of a thousand stages would overflow.
    stack = list(reversed(list(waits_for)))
    while stack:
        cell_id = stack[-1]
        unplaced_needs = [need for need in waits_for[cell_id] if need not in placed]
        if unplaced_needs:
            stack.extend(reversed(unplaced_needs))
        else:
            placed[cell_id] = None
            stack.pop()
    return list(placed)
