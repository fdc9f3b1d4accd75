"""Creates the first tables, which `ci_lib.perf.history.tables` explains.

Databases in use have run this migration, so its effect must never change. A change of tables needs a new revision.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGTEXT
from sqlalchemy.schema import SchemaItem

revision = "0001"
down_revision = None

# MySQL's plain TEXT holds only 64 KiB.
_TEXT = sa.Text().with_variant(LONGTEXT(), "mysql")


def _create_if_missing(name: str, *columns_and_constraints: SchemaItem, sqlite_with_rowid: bool = True) -> None:
    if sa.inspect(op.get_bind()).has_table(name):
        return
    # A MySQL server's default engine may be one without transactions.
    op.create_table(name, *columns_and_constraints, mysql_engine="InnoDB", sqlite_with_rowid=sqlite_with_rowid)


def upgrade() -> None:
    _create_if_missing(
        "ci_lib_runs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("digest", sa.String(64), nullable=False, unique=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("details", _TEXT, nullable=False),
    )
    _create_if_missing(
        "ci_lib_benchmarks",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("pipeline_digest", sa.String(64), nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("details", _TEXT, nullable=False),
        sa.Column("complete_run_id", sa.Integer),
        sa.UniqueConstraint("pipeline_digest", "digest"),
    )
    _create_if_missing(
        "ci_lib_series",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("benchmark_id", sa.Integer, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("details", _TEXT, nullable=False),
        sa.Column("state", _TEXT),
        sa.Column("checkpoint", _TEXT),
        sa.UniqueConstraint("benchmark_id", "digest"),
    )
    _create_if_missing(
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
        # SQLite then keeps the rows in the primary key's own tree, and needs no second copy of the key.
        sqlite_with_rowid=False,
    )
    _create_if_missing(
        "ci_lib_acceptances",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("series_id", sa.Integer, nullable=False),
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("details", _TEXT, nullable=False),
    )
