"""The first tables."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT
from sqlalchemy.schema import SchemaItem

revision = "0001"
down_revision = None

_TEXT = sa.Text().with_variant(LONGTEXT(), "mysql")


def _create(name: str, *parts: SchemaItem, rowid: bool = True) -> None:
    if not sa.inspect(op.get_bind()).has_table(name):
        # The server's default engine may be one without transactions.
        op.create_table(name, *parts, mysql_engine="InnoDB", sqlite_with_rowid=rowid)


def upgrade() -> None:
    _create(
        "ci_lib_runs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("digest", sa.String(64), nullable=False, unique=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("details", _TEXT, nullable=False),
    )
    _create(
        "ci_lib_benchmarks",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("pipeline_digest", sa.String(64), nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("details", _TEXT, nullable=False),
        sa.Column("complete_run_id", sa.Integer),
        sa.UniqueConstraint("pipeline_digest", "digest"),
    )
    _create(
        "ci_lib_series",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("benchmark_id", sa.Integer, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("details", _TEXT, nullable=False),
        sa.Column("state", _TEXT),
        sa.Column("checkpoint", _TEXT),
        sa.UniqueConstraint("benchmark_id", "digest"),
    )
    _create(
        "ci_lib_measurements",
        sa.Column("series_id", sa.Integer, primary_key=True),
        sa.Column("time", sa.BigInteger, primary_key=True),
        sa.Column("run_id", sa.Integer, primary_key=True),
        sa.Column("value", sa.Double, nullable=False),
        sa.Column("better", sa.String(8), nullable=False),
        sa.Column("status", sa.String(16), nullable=False),
        sa.Column("baseline", sa.Double),
        sa.Column("complete", sa.Boolean, nullable=False),
        sa.Column("details", _TEXT),
        rowid=False,
    )
    _create(
        "ci_lib_acceptances",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("series_id", sa.Integer, nullable=False),
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("details", _TEXT, nullable=False),
    )
