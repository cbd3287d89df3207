"""Run by `indexer.store.migrate`, which hands over a connection that is inside a transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="countroom_version")
context.run_migrations()
