"""Lays out the stage graph from left to right, in a picture whose size is bounded. Lengths are in pixels."""

from collections import defaultdict
from typing import NamedTuple

from ci_lib.report.escaping import shortened
from ci_lib.report.shards import whole_stages
from ci_lib.report.statuses import count_statuses, rank_of, shown_status
from ci_lib.report.summary import Stages, stage_name
from ci_lib.system.cancellation import format_seconds

_MOST_ROWS = 8
_MOST_COLUMNS = 10
_LONGEST_LABEL = 30

# The margin leaves room for a box's outline.
_MARGIN = 1
# graph.html draws boxes of this height.
_BOX_HEIGHT = 44
_BOX_PADDING = 42
_ROW_GAP = 14
_COLUMN_GAP = 48
# Labels are monospaced, so their width is known.
_CHARACTER_WIDTH = 7.3

# For each stage's id, the ids of the stages that it needs.
_Needs = dict[str, list[str]]


class Box(NamedTuple):
    """The picture of one stage, or of a group of stages."""

    label: str
    detail: str
    # The status and the id are those of the worst stage that the box stands for.
    status: str
    stage: str
    x: int
    y: int
    width: int


class Graph(NamedTuple):
    boxes: list[Box]
    # Each edge is the data of an SVG path.
    edges: list[str]
    width: int
    height: int


class _Caption(NamedTuple):
    """The two lines of text in a box."""

    label: str
    detail: str


def draw_graph(stages_and_shards: Stages) -> Graph:
    """Return the picture of the stages. The shards of a stage share its box."""
    stages = {whole.id: whole.stage for whole in whole_stages(stages_and_shards)}
    needs = _direct_needs(stages)
    boxes: list[Box] = []
    box_of_stage: dict[str, Box] = {}
    x = _MARGIN
    for column in _arrange_in_columns(needs):
        groups = _group_to_fit(column, stages)
        column_boxes = _draw_column(groups, stages, x)
        for group, box in zip(groups, column_boxes, strict=True):
            box_of_stage |= dict.fromkeys(group, box)
        boxes += column_boxes
        x += column_boxes[0].width + _COLUMN_GAP

    lowest_y = max((box.y for box in boxes), default=0)
    return Graph(
        boxes=boxes,
        edges=_draw_edges(needs, box_of_stage),
        width=x - _COLUMN_GAP + _MARGIN,
        height=lowest_y + _BOX_HEIGHT + _ROW_GAP,
    )


def _direct_needs(stages: Stages) -> _Needs:
    """Return each stage's needs, without those that another of its needs implies.

    This relies on a run listing each stage after those that it needs.
    """
    # A set of stages is an integer with one bit for each, which stays fast in a chain of a thousand stages.
    bit_of_stage = {stage_id: 1 << index for index, stage_id in enumerate(stages)}
    ancestor_bits: dict[str, int] = {}
    direct_needs = {}
    for stage_id, stage in stages.items():
        # A need is absent if the run did not select it.
        shown_needs = [need for need in stage.needs if need in ancestor_bits]
        need_bits = 0
        implied_bits = 0
        for need in shown_needs:
            need_bits |= bit_of_stage[need]
            implied_bits |= ancestor_bits[need]
        direct_needs[stage_id] = [need for need in shown_needs if not implied_bits & bit_of_stage[need]]
        ancestor_bits[stage_id] = need_bits | implied_bits
    return direct_needs


def _arrange_in_columns(needs: _Needs) -> list[list[str]]:
    """Return the ids of the stages in each column, from the top. The last column takes all that are deeper still."""
    depths = _depths(needs)
    columns = defaultdict(list)
    for stage_id, depth in depths.items():
        columns[min(depth, _MOST_COLUMNS - 1)].append(stage_id)

    needed_by_next_column = _needed_by_next_column(needs, depths)
    row_of_stage: dict[str, int] = {}

    def vertical_position(stage_id: str) -> tuple[int, int]:
        # Fewer lines cross if a stage stays level with its needs, and if one that the next column needs comes first.
        rows_of_needs = [row_of_stage.get(need, 0) for need in needs[stage_id]]
        precedence = 0 if stage_id in needed_by_next_column else 1
        return min(rows_of_needs, default=0), precedence

    for column in columns.values():
        column.sort(key=vertical_position)
        for row, stage_id in enumerate(column):
            row_of_stage[stage_id] = row
    return list(columns.values())


def _depths(needs: _Needs) -> dict[str, int]:
    """Return for each stage the length of the longest chain of needs that leads to it."""
    depths: dict[str, int] = {}
    for stage_id, own_needs in needs.items():
        depths[stage_id] = max((depths[need] + 1 for need in own_needs), default=0)
    return depths


def _needed_by_next_column(needs: _Needs, depths: dict[str, int]) -> set[str]:
    needed = set()
    for stage_id, own_needs in needs.items():
        for need in own_needs:
            if depths[need] + 1 == depths[stage_id]:
                needed.add(need)
    return needed


def _group_to_fit(column: list[str], stages: Stages) -> list[list[str]]:
    """Return the stages of each box in a column.

    If a box for each stage would make the column too tall, the cells of a matrix share one. If it is still too
    tall, the worst groups keep their boxes, and all others share the last.
    """
    if len(column) <= _MOST_ROWS:
        return [[stage_id] for stage_id in column]

    cells_by_name = defaultdict(list)
    for stage_id in column:
        cells_by_name[stage_name(stage_id)].append(stage_id)
    groups = list(cells_by_name.values())
    if len(groups) <= _MOST_ROWS:
        return groups

    def worst_rank(group: list[str]) -> int:
        return min(rank_of(stages[stage_id]) for stage_id in group)

    groups.sort(key=worst_rank)
    last_row = _MOST_ROWS - 1
    other_stages = []
    for group in groups[last_row:]:
        other_stages += group
    return [*groups[:last_row], other_stages]


def _draw_column(groups: list[list[str]], stages: Stages, x: int) -> list[Box]:
    """Return one box for each group, all as wide as the column's longest text."""
    captions = [_caption(group, stages) for group in groups]
    longest_text = max(max(len(caption.label), len(caption.detail)) for caption in captions)
    width = _BOX_PADDING + round(_CHARACTER_WIDTH * longest_text)
    boxes = []
    y = _MARGIN
    for group, caption in zip(groups, captions, strict=True):
        worst_id = min(group, key=lambda stage_id: rank_of(stages[stage_id]))
        boxes.append(Box(caption.label, caption.detail, shown_status(stages[worst_id]), worst_id, x, y, width))
        y += _BOX_HEIGHT + _ROW_GAP
    return boxes


def _caption(group: list[str], stages: Stages) -> _Caption:
    if len(group) == 1:
        return _stage_caption(group[0], stages)
    names = {stage_name(stage_id) for stage_id in group}
    if len(names) == 1:
        matrix_name = shortened(names.pop(), _LONGEST_LABEL - len(".*"))
        label = f"{matrix_name}.*"
    else:
        label = f"{len(group)} more stages"
    worst_status, count = count_statuses(stages[stage_id] for stage_id in group)[0]
    return _Caption(label, f"{count} of {len(group)} {worst_status}")


def _stage_caption(stage_id: str, stages: Stages) -> _Caption:
    stage = stages[stage_id]
    detail = shown_status(stage)
    if stage.started:
        detail += f" · {format_seconds(stage.seconds)}"
    return _Caption(shortened(stage_id, _LONGEST_LABEL), detail)


def _draw_edges(needs: _Needs, box_of_stage: dict[str, Box]) -> list[str]:
    """Return one edge for each pair of boxes that a need joins, unless both are in the last column."""
    edges = {}
    for stage_id, own_needs in needs.items():
        end = box_of_stage[stage_id]
        for need in own_needs:
            start = box_of_stage[need]
            if start.x < end.x and (start, end) not in edges:
                edges[start, end] = _edge_path(start, end)
    return list(edges.values())


def _edge_path(start: Box, end: Box) -> str:
    """Return the SVG path from the middle of one box's right side to the middle of the other's left side."""
    start_x = start.x + start.width
    start_y = start.y + _BOX_HEIGHT // 2
    end_y = end.y + _BOX_HEIGHT // 2
    move_to_start = f"M{start_x} {start_y}"
    columns_are_adjacent = end.x - start_x == _COLUMN_GAP
    if columns_are_adjacent:
        return move_to_start + _curve_across_gap(end_y - start_y)
    # An edge that passes a column runs between its rows, so that it does not seem to touch a box there.
    lane_y = min(start.y, end.y) + _BOX_HEIGHT + _ROW_GAP // 2
    into_lane = _curve_across_gap(lane_y - start_y)
    along_lane = f"H{end.x - _COLUMN_GAP}"
    out_of_lane = _curve_across_gap(end_y - lane_y)
    return move_to_start + into_lane + along_lane + out_of_lane


def _curve_across_gap(descent: int) -> str:
    """Return an S-shaped curve that crosses the gap between two columns, and ends `descent` lower than it starts."""
    half_gap = _COLUMN_GAP // 2
    return f"c{half_gap} 0 {half_gap} {descent} {_COLUMN_GAP} {descent}"
