"""Alembic migrations, applied when a dispatcher starts."""
