"""[store]: where keys, receipts and files are kept."""

from pydantic import Field

from plugboard.core.section import Section


class StoreSettings(Section):
    url: str | None = Field(None, repr=False)  # PostgreSQL; SQLite in the data directory if unset
    redis_url: str | None = Field(None, repr=False)
