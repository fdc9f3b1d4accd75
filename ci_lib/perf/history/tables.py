"""The tables that hold the history of benchmarks. A change here needs a migration, and a new `schema.BENCHMARKS`.

`ci_lib.database.columns` explains the columns `details`, `digest` and `time`.
"""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import sqlalchemy as sa

from ci_lib.database.columns import TEXT

_Item = TypeVar("_Item")

metadata = sa.MetaData()

# One recorded run of the main branch.
runs = sa.Table(
    "ci_lib_runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("digest", sa.String(64), nullable=False, unique=True),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("details", TEXT, nullable=False),
)

# One benchmark of one stage, on one GPU model, in one history partition, which `details` calls "split".
benchmarks = sa.Table(
    "ci_lib_benchmarks",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("pipeline_digest", sa.String(64), nullable=False),
    sa.Column("digest", sa.String(64), nullable=False),
    sa.Column("details", TEXT, nullable=False),
    # The latest run in which every case ran and none failed.
    sa.Column("complete_run_id", sa.Integer),
    sa.UniqueConstraint("pipeline_digest", "digest"),
)

# One metric of one result of a benchmark's case.
series = sa.Table(
    "ci_lib_series",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("benchmark_id", sa.Integer, nullable=False),
    sa.Column("digest", sa.String(64), nullable=False),
    sa.Column("details", TEXT, nullable=False),
    # Each holds a `Trend` as JSON. `recompute` derives both from the measurements and the acceptances.
    sa.Column("state", TEXT),
    sa.Column("checkpoint", TEXT),
    sa.UniqueConstraint("benchmark_id", "digest"),
)

# The value of one series in one run, with the gate's verdict on it.
measurements = sa.Table(
    "ci_lib_measurements",
    metadata,
    sa.Column("series_id", sa.Integer, primary_key=True),
    sa.Column("time", sa.BigInteger, primary_key=True),
    sa.Column("run_id", sa.Integer, primary_key=True),
    sa.Column("value", sa.Double, nullable=False),
    sa.Column("better", sa.String(8), nullable=False),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("baseline", sa.Double),
    sa.Column("complete", sa.Boolean, nullable=False),
    sa.Column("details", TEXT),
    sqlite_with_rowid=False,
)

# Someone's decision that a slowdown of a series is to stay.
acceptances = sa.Table(
    "ci_lib_acceptances",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("series_id", sa.Integer, nullable=False),
    # The series' latest run at the time of the decision.
    sa.Column("run_id", sa.Integer, nullable=False),
    sa.Column("kind", sa.String(16), nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("details", TEXT, nullable=False),
)


def batches(items: Sequence[_Item], size: int = 200) -> Iterator[Sequence[_Item]]:
    """Yield the items in slices, because one statement can have only so many parameters."""
    for start in range(0, len(items), size):
        yield items[start : start + size]
