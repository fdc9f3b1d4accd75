"""Creates the first tables, which `ci_lib.costs.tables` explains.

Databases in use have run this migration, so its effect must never change. A change of tables needs a new revision.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGBLOB, LONGTEXT
from sqlalchemy.schema import SchemaItem

revision = "0001"
down_revision = None

# MySQL's plain types hold only 64 KiB.
_TEXT = sa.Text().with_variant(LONGTEXT(), "mysql")
_BYTES = sa.LargeBinary().with_variant(LONGBLOB(), "mysql")


def _create_if_missing(name: str, *columns_and_constraints: SchemaItem) -> None:
    if sa.inspect(op.get_bind()).has_table(name):
        return
    # A MySQL server's default engine may be one without transactions.
    op.create_table(name, *columns_and_constraints, mysql_engine="InnoDB")


def upgrade() -> None:
    _create_if_missing(
        "ci_lib_build_stages",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("pipeline_digest", sa.String(64), nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("details", _TEXT, nullable=False),
        sa.UniqueConstraint("pipeline_digest", "digest"),
    )
    _create_if_missing(
        "ci_lib_build_runs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("stage_id", sa.Integer, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("details", _TEXT, nullable=False),
        sa.UniqueConstraint("stage_id", "digest"),
    )
    _create_if_missing(
        "ci_lib_build_times",
        sa.Column("run_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("content", _BYTES, nullable=False),
    )
    _create_if_missing(
        "ci_lib_build_files",
        sa.Column("stage_id", sa.Integer, primary_key=True),
        sa.Column("first_number", sa.Integer, primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("content", _BYTES, nullable=False),
    )
