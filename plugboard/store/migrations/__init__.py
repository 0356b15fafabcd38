"""The schema's versions. To change it, add the next number to `versions` and raise `LATEST`."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlalchemy import Connection

LATEST = "0001"
VERSION_TABLE = "plugboard_version"
FOLDER = Path(__file__).parent
FIRST_TABLES = FOLDER / "versions" / "0001_tables.sql"


def first_schema() -> str:
    """What `upgrade` makes of version 1, so that a new SQLite file does not load alembic."""
    return (
        f"{FIRST_TABLES.read_text()}"
        f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL PRIMARY KEY);"
        f"INSERT INTO {VERSION_TABLE} VALUES ('0001');"
    )


def upgrade(connection: "Connection") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, LATEST)
