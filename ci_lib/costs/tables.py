"""The tables that hold the history of builds. A change here needs a migration, and a new `schema.BUILDS`.

`ci_lib.database.columns` explains the columns `details`, `digest` and `time`, and `packing` the column `content`.
"""

import sqlalchemy as sa

from ci_lib.database.columns import BYTES, TEXT

metadata = sa.MetaData()

# One stage or cell, in one history partition. `details` holds its `StageName`.
stages = sa.Table(
    "ci_lib_build_stages",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("pipeline_digest", sa.String(64), nullable=False),
    sa.Column("digest", sa.String(64), nullable=False),
    # The start of its latest run.
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("details", TEXT, nullable=False),
    sa.UniqueConstraint("pipeline_digest", "digest"),
)

# One run of one stage. `details` holds its `Build`, so a trend of sizes or of total times reads no other table.
runs = sa.Table(
    "ci_lib_build_runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("stage_id", sa.Integer, nullable=False),
    sa.Column("digest", sa.String(64), nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("details", TEXT, nullable=False),
    sa.UniqueConstraint("stage_id", "digest"),
)

# The times of one run's files, by their numbers.
times = sa.Table(
    "ci_lib_build_times",
    metadata,
    sa.Column("run_id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("content", BYTES, nullable=False),
)

# A page with the names of some of a stage's files, which are numbered from `first_number` on. It is never rewritten.
files = sa.Table(
    "ci_lib_build_files",
    metadata,
    sa.Column("stage_id", sa.Integer, primary_key=True),
    sa.Column("first_number", sa.Integer, primary_key=True),
    # The start of the latest run that had any of these files.
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("content", BYTES, nullable=False),
)
