"""Sharing the event loop with other requests."""

import asyncio

LARGE_BYTES = 2**20  # work on a larger body is done in steps
_BYTES_PER_SECOND = 3e9  # 10 ms for 30 MB


async def give_way(size: int) -> None:
    """Between two steps of work on this many bytes. One turn of the loop would be too few: a
    small request needs several, and would wait for a whole step in each."""
    await asyncio.sleep(size / _BYTES_PER_SECOND)
