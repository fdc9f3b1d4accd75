"""Expands a stage's `matrix` and `shards` into its cells."""

import itertools
import math
import re
from collections.abc import Iterator

from ci_lib.config import limits, placeholders
from ci_lib.config.cells import Cell, Shard
from ci_lib.config.model import Pipeline, Stage
from ci_lib.config.problems import UnlocatedProblem


def expand_stage(name: str, stage: Stage) -> Iterator[Cell]:
    """Yield the stage's cells, without their dependencies. Two of them may have the same id."""
    for values, shard in itertools.product(_combinations(stage), _shards_of(stage)):
        slugs = [slug(value) for value in values.values()]
        cell_id = ".".join([name, *slugs]) + (shard.suffix if shard else "")
        yield Cell(cell_id, name, stage, values, shard=shard)


def size_problem(pipeline: Pipeline) -> UnlocatedProblem | None:
    """Return a problem if expanding the matrices would go over a limit. This is worked out without expanding them."""
    total_cells = 0
    total_values = 0
    total_text_bytes = 0
    for name in pipeline.stages:
        stage = pipeline.stage(name)
        cell_count = _count_cells(stage)
        values_per_cell = len(list(placeholders.walk(stage)))
        text_bytes_per_cell = len(stage.model_dump_json(exclude_unset=True, exclude={"matrix"}))
        total_cells += cell_count
        total_values += cell_count * values_per_cell
        total_text_bytes += cell_count * text_bytes_per_cell

        if total_cells > limits.STAGES:
            limit = f"{limits.STAGES:,} stages"
        elif total_values > limits.VALUES or total_text_bytes > limits.TEXT_BYTES:
            limit = limits.CONTENT
        else:
            continue
        message = f"with its matrices expanded, the pipeline is over the limit of {limit}"
        return UnlocatedProblem(("stages", name, "matrix"), message)
    return None


def _count_cells(stage: Stage) -> int:
    if not stage.matrix:
        return stage.shards
    total = 0
    for axes in stage.matrix:
        total += math.prod(len(values) for values in axes.values())
    return total * stage.shards


def _shards_of(stage: Stage) -> list[Shard | None]:
    if stage.shards == 1:
        return [None]
    return [Shard(number, stage.shards) for number in range(1, stage.shards + 1)]


def _combinations(stage: Stage) -> Iterator[dict[str, str]]:
    """Yield the values of each of the stage's cells."""
    if not stage.matrix:
        yield {}
    for axes in stage.matrix:
        for values in itertools.product(*axes.values()):
            yield dict(zip(axes, values, strict=True))


def slug(value: str) -> str:
    """Return an axis's value as it appears in a cell's id."""
    # The id becomes the name of a Jenkins stash, which may not end in a dot.
    return re.sub(r"[^A-Za-z0-9_.-]|\.$", "-", value) or "-"
