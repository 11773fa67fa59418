"""Alembic migrations of the usage database, applied by the rollup."""
