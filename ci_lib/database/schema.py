"""Bringing a database's tables up to date."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import sqlalchemy as sa

    from ci_lib.database.connection import DatabaseConnection

_MIGRATIONS = Path(__file__).with_name("migrations")


@dataclass(frozen=True)
class Schema:
    """A set of tables with a version of its own. A release pays no heed to a set that it does not know."""

    version_table: str
    # The newest migration. Revisions count up and are all of one length, so they compare as text.
    revision: str
    # The folder of Alembic's scripts.
    scripts: Path

    @property
    def subject(self) -> str:
        """What the tables hold the history of, such as "tests"."""
        return self.scripts.name


BENCHMARKS = Schema(version_table="ci_lib_version", revision="0001", scripts=_MIGRATIONS / "benchmarks")
TESTS = Schema(version_table="ci_lib_test_version", revision="0001", scripts=_MIGRATIONS / "tests")
BUILDS = Schema(version_table="ci_lib_build_version", revision="0001", scripts=_MIGRATIONS / "builds")
OUTCOMES = Schema(version_table="ci_lib_outcome_version", revision="0001", scripts=_MIGRATIONS / "outcomes")


def migrate(connection: "DatabaseConnection", schema: Schema) -> None:
    """Apply the migrations that the database lacks. Raises ServiceFault if a later release has migrated it further."""
    with connection.reading() as session:
        if is_up_to_date(connection, session, schema):
            return
    # Alembic is slow to import, and is seldom needed.
    from alembic.command import upgrade
    from alembic.config import Config

    with connection.writing() as session:
        # Another process may have migrated it while this one waited for the lock.
        if is_up_to_date(connection, session, schema):
            return
        config = Config(attributes={"connection": session, "version_table": schema.version_table})
        # Alembic's options are interpolated as in configparser, where "%" is special.
        escaped_folder = str(schema.scripts).replace("%", "%%")
        config.set_main_option("script_location", escaped_folder)
        upgrade(config, schema.revision)


def is_up_to_date(connection: "DatabaseConnection", session: "sa.Connection", schema: Schema) -> bool:
    """Return whether the database has the newest tables. Raises ServiceFault if it has those of a later release."""
    import sqlalchemy as sa

    if not sa.inspect(session).has_table(schema.version_table):
        return False
    query = sa.text(f"SELECT version_num FROM {schema.version_table}")
    stored_revision: str = session.scalar(query) or ""
    if stored_revision > schema.revision:
        raise connection.fault(
            f"a newer ci-lib wrote it (format {stored_revision}; this one reads {schema.revision}). Upgrade ci-lib."
        )
    return stored_revision == schema.revision
