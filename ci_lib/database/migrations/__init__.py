"""Alembic's scripts, in a folder for each `Schema`."""
