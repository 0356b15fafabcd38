"""Run by alembic, inside the transaction that `upgrade` was given."""

from alembic import context

from plugboard.store.migrations import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
