"""Its version table is its own, since PostgreSQL keeps usage in the dispatcher's database."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="usage_version")
context.run_migrations()
