"""Bringing a database's tables up to date."""

from pathlib import Path

import sqlalchemy as sa

from ci_lib.database.connection import DatabaseConnection

# The newest migration. Revisions count up and are all of one length, so they compare as text.
REVISION = "0001"
VERSION_TABLE = "ci_lib_version"
MIGRATIONS = Path(__file__).with_name("migrations")


def migrate(connection: DatabaseConnection) -> None:
    """Apply the migrations that the database lacks. Raises ServiceFault if a later release has migrated it further."""
    with connection.reading() as session:
        if _is_up_to_date(connection, session):
            return
    # Alembic is slow to import, and is seldom needed.
    from alembic.command import upgrade
    from alembic.config import Config

    with connection.writing() as session:
        # Another process may have migrated it while this one waited for the lock.
        if _is_up_to_date(connection, session):
            return
        config = Config(attributes={"connection": session, "version_table": VERSION_TABLE})
        # Alembic's options are interpolated as in configparser, where "%" is special.
        escaped_folder = str(MIGRATIONS).replace("%", "%%")
        config.set_main_option("script_location", escaped_folder)
        upgrade(config, REVISION)


def _is_up_to_date(connection: DatabaseConnection, session: sa.Connection) -> bool:
    if not sa.inspect(session).has_table(VERSION_TABLE):
        return False
    query = sa.text(f"SELECT version_num FROM {VERSION_TABLE}")
    stored_revision: str = session.scalar(query) or ""
    if stored_revision > REVISION:
        raise connection.fault(
            f"a newer ci-lib wrote it (format {stored_revision}; this one reads {REVISION}). Upgrade ci-lib."
        )
    return stored_revision == REVISION
