"""Lays out the stage graph from left to right, in a picture whose size is bounded."""

from collections import defaultdict
from typing import NamedTuple

from ci_lib.report.escaping import shortened
from ci_lib.report.summary import RANK, Stages, tally
from ci_lib.results.run import Status
from ci_lib.system.cancellation import format_seconds

_ROWS, _COLUMNS = 8, 10
_HEIGHT, _ROW_GAP, _COLUMN_GAP = 44, 14, 48
_LETTER, _LETTERS, _PADDING = 7.3, 30, 42  # labels are monospaced, so their width is known


class Box(NamedTuple):
    label: str
    detail: str
    status: Status
    stage: str  # the worst of those that it stands for
    x: int
    y: int
    width: int


class Graph(NamedTuple):
    boxes: list[Box]
    edges: list[str]  # as path data
    width: int
    height: int


def draw_graph(stages: Stages) -> Graph:
    needs = _nearest_needs(stages)
    box_of: dict[str, Box] = {}
    x = 1
    for column in _columns(needs):
        groups = [(ids, *_words(ids, stages)) for ids in _groups(column, stages)]
        width = _PADDING + round(_LETTER * max(len(text) for _, *texts in groups for text in texts))
        for row, (ids, label, detail) in enumerate(groups):
            worst = min(ids, key=lambda id_: RANK[stages[id_].status])
            box = Box(label, detail, stages[worst].status, worst, x, 1 + row * (_HEIGHT + _ROW_GAP), width)
            box_of |= dict.fromkeys(ids, box)
        x += width + _COLUMN_GAP
    boxes = list(dict.fromkeys(box_of.values()))
    pairs = dict.fromkeys((box_of[need], box_of[id_]) for id_ in stages for need in needs[id_])
    edges = [_edge(start, end) for start, end in pairs if start.x < end.x]
    height = max((box.y for box in boxes), default=0) + _HEIGHT + _ROW_GAP
    return Graph(boxes, edges, x - _COLUMN_GAP + 1, height)


def _nearest_needs(stages: Stages) -> dict[str, list[str]]:
    """Without the needs that another need implies. A run lists each stage after those that it needs."""
    bit = {id_: 1 << index for index, id_ in enumerate(stages)}
    ancestors: dict[str, int] = {}
    nearest = {}
    for id_, stage in stages.items():
        known = [need for need in stage.needs if need in ancestors]
        implied = 0
        for need in known:
            implied |= ancestors[need]
        nearest[id_] = [need for need in known if not implied & bit[need]]
        ancestors[id_] = implied | sum({bit[need] for need in known})
    return nearest


def _columns(needs: dict[str, list[str]]) -> list[list[str]]:
    depth: dict[str, int] = {}
    columns = defaultdict(list)
    for id_, earlier in needs.items():
        depth[id_] = max((depth[need] + 1 for need in earlier), default=0)
        columns[min(depth[id_], _COLUMNS - 1)].append(id_)
    # Fewer lines cross if a stage stays level with its needs, and one that the next column needs comes first.
    adjacent = {need for id_, earlier in needs.items() for need in earlier if depth[need] + 1 == depth[id_]}
    row: dict[str, int] = {}
    for column in columns.values():
        column.sort(key=lambda id_: (min((row.get(need, 0) for need in needs[id_]), default=0), id_ not in adjacent))
        row |= {id_: number for number, id_ in enumerate(column)}
    return list(columns.values())


def _groups(column: list[str], stages: Stages) -> list[list[str]]:
    """A column that is too tall has one box for each matrix, and then one for all but the worst."""
    if len(column) <= _ROWS:
        return [[id_] for id_ in column]
    by_name = defaultdict(list)
    for id_ in column:
        by_name[id_.partition(".")[0]].append(id_)
    groups = list(by_name.values())
    if len(groups) <= _ROWS:
        return groups
    groups.sort(key=lambda ids: min(RANK[stages[id_].status] for id_ in ids))
    return [*groups[: _ROWS - 1], [id_ for ids in groups[_ROWS - 1 :] for id_ in ids]]


def _words(ids: list[str], stages: Stages) -> tuple[str, str]:
    if len(ids) == 1:
        stage = stages[ids[0]]
        took = f" · {format_seconds(stage.seconds)}" if stage.started else ""
        return shortened(ids[0], _LETTERS), f"{stage.status}{took}"
    name, *others = {id_.partition(".")[0] for id_ in ids}
    status, count = tally(stages[id_] for id_ in ids)[0]
    label = f"{len(ids)} more stages" if others else f"{shortened(name, _LETTERS - 2)}.*"
    return label, f"{count} of {len(ids)} {status}"


def _edge(start: Box, end: Box) -> str:
    """One that passes a column runs between its rows, so as not to seem to touch a box there."""
    x, from_y, to_y = start.x + start.width, start.y + _HEIGHT // 2, end.y + _HEIGHT // 2
    if end.x - x == _COLUMN_GAP:
        return f"M{x} {from_y}{_bend(to_y - from_y)}"
    lane = min(start.y, end.y) + _HEIGHT + _ROW_GAP // 2
    return f"M{x} {from_y}{_bend(lane - from_y)}H{end.x - _COLUMN_GAP}{_bend(to_y - lane)}"


def _bend(down: int) -> str:
    return f"c{_COLUMN_GAP // 2} 0 {_COLUMN_GAP // 2} {down} {_COLUMN_GAP} {down}"
