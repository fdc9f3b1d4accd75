"""Alembic runs this script, on the locked connection that `schema.migrate` hands it."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
