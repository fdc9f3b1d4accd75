"""The table that holds the history of outcomes. A change here needs a migration, and a new `schema.OUTCOMES`.

`ci_lib.database.columns` explains the columns `details`, `digest` and `time`.
"""

import sqlalchemy as sa

from ci_lib.database.columns import TEXT

metadata = sa.MetaData()

# One run of any branch, tag or pull request. `details` holds its `Outcome`.
runs = sa.Table(
    "ci_lib_outcome_runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("pipeline_digest", sa.String(64), nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("digest", sa.String(64), nullable=False),
    sa.Column("details", TEXT, nullable=False),
    # The run's id alone is not unique: a Jenkins job that is made anew counts its builds from 1 again.
    sa.UniqueConstraint("pipeline_digest", "time", "digest"),
)
