"""What outlives a request: keys, receipts, files and counters."""

from plugboard.settings import Settings


class Store:
    """Opened once for the process, as an async context manager."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def __aenter__(self) -> "Store":
        return self

    async def __aexit__(self, *error: object) -> None:
        pass
