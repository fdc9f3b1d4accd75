"""Creates the first table, which `ci_lib.outcomes.tables` explains.

Databases in use have run this migration, so its effect must never change. A change of tables needs a new revision.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT

revision = "0001"
down_revision = None


def upgrade() -> None:
    if sa.inspect(op.get_bind()).has_table("ci_lib_outcome_runs"):
        return
    op.create_table(
        "ci_lib_outcome_runs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("pipeline_digest", sa.String(64), nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        # MySQL's plain type holds only 64 KiB.
        sa.Column("details", sa.Text().with_variant(LONGTEXT(), "mysql"), nullable=False),
        sa.UniqueConstraint("pipeline_digest", "time", "digest"),
        # A MySQL server's default engine may be one without transactions.
        mysql_engine="InnoDB",
    )
