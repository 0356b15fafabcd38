"""The schema's versions. To change it, add the next number to `versions` and raise `LATEST`."""

from pathlib import Path

LATEST = "0001"
VERSION_TABLE = "plugboard_version"
FOLDER = Path(__file__).parent
FIRST_TABLES = FOLDER / "versions" / "0001_tables.sql"


def first_schema() -> str:
    """What the first migration makes, so that a new SQLite file does not load alembic."""
    return (
        f"{FIRST_TABLES.read_text()}"
        f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL PRIMARY KEY);"
        f"INSERT INTO {VERSION_TABLE} VALUES ('0001');"
    )
