"""Alembic migrations, installed as jobs.migrations."""
