"""Keys, receipts and files."""

from alembic import op

from plugboard.store.migrations import FIRST_TABLES

revision, down_revision = "0001", None


def upgrade() -> None:
    for statement in FIRST_TABLES.read_text().split(";")[:-1]:
        op.execute(statement)
