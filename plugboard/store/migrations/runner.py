"""Brings a database up to date. Imported only when that is due, since it loads alembic."""

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from plugboard.store.migrations import FOLDER, LATEST


def upgrade(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, LATEST)
