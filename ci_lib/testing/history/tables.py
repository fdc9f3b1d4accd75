"""The tables that hold the history of tests. A change here needs a migration, and a new `schema.TESTS`.

`ci_lib.database.columns` explains the columns `details`, `digest` and `time`, and `pages` the column `content`.
"""

import sqlalchemy as sa

from ci_lib.database.columns import BYTES, TEXT

metadata = sa.MetaData()

# One suite of one cell, in one history partition. `details` holds its `SuiteName`.
suites = sa.Table(
    "ci_lib_test_suites",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("pipeline_digest", sa.String(64), nullable=False),
    sa.Column("digest", sa.String(64), nullable=False),
    # The start of its latest run.
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("details", TEXT, nullable=False),
    # The `Estimates` that follow from its durations, so that planning reads only this.
    sa.Column("estimates", BYTES),
    sa.UniqueConstraint("pipeline_digest", "digest"),
)

# One run of one suite. `details` holds its `Origin`.
runs = sa.Table(
    "ci_lib_test_runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("suite_id", sa.Integer, nullable=False),
    sa.Column("digest", sa.String(64), nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("is_main", sa.Boolean, nullable=False),
    sa.Column("is_whole", sa.Boolean, nullable=False),
    sa.Column("test_count", sa.Integer, nullable=False),
    sa.Column("page_count", sa.Integer, nullable=False),
    sa.Column("details", TEXT, nullable=False),
    sa.UniqueConstraint("suite_id", "digest"),
)

# A page with the `Verdict` of each of some tests in one run.
verdicts = sa.Table(
    "ci_lib_test_verdicts",
    metadata,
    sa.Column("run_id", sa.Integer, primary_key=True),
    sa.Column("page", sa.Integer, primary_key=True),
    sa.Column("content", BYTES, nullable=False),
)

# A page with the `Durations` of each of some tests of one suite.
durations = sa.Table(
    "ci_lib_test_durations",
    metadata,
    sa.Column("suite_id", sa.Integer, primary_key=True),
    sa.Column("page", sa.Integer, primary_key=True),
    sa.Column("content", BYTES, nullable=False),
)

# One flaky verdict. It outlives its run's row, so `details` holds its `Origin` as well as its `Verdict`.
flakes = sa.Table(
    "ci_lib_test_flakes",
    metadata,
    sa.Column("suite_id", sa.Integer, primary_key=True),
    sa.Column("time", sa.BigInteger, primary_key=True),
    sa.Column("run_digest", sa.String(64), primary_key=True),
    sa.Column("test_key", sa.String(16), primary_key=True),
    sa.Column("details", TEXT, nullable=False),
)
