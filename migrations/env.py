"""Run by `jobs.store.schema.migrate`, inside the transaction that holds the migration lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
