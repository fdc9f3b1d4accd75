"""Bringing a database's tables up to date."""

from pathlib import Path

import sqlalchemy as sa

from ci_lib.database.connection import DatabaseConnection

REVISION = "0001"  # the newest migration; revisions count up
VERSION_TABLE = "ci_lib_version"
MIGRATIONS = Path(__file__).with_name("migrations")


def migrate(link: DatabaseConnection) -> None:
    with link.reading() as connection:
        if _is_up_to_date(link, connection):
            return
    from alembic.command import upgrade
    from alembic.config import Config

    with link.writing() as connection:
        if not _is_up_to_date(link, connection):
            config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            upgrade(config, REVISION)


def _is_up_to_date(link: DatabaseConnection, connection: sa.Connection) -> bool:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return False
    found: str = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")) or ""
    if found > REVISION:
        raise link.fault(f"a newer ci-lib wrote it (format {found}; this one reads {REVISION}). Upgrade ci-lib.")
    return found == REVISION
