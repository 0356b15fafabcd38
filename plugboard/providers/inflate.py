"""Reads a body that a provider has compressed unasked."""

from typing import Any, cast

import aiohttp
from aiohttp.http import HttpProcessingError
from aiohttp.http_parser import DeflateBuffer


class Inflater:
    """In steps of 256 KiB, so that a small body that grows huge cannot hold up the rest."""

    _low_water = 0  # aiohttp's decoder takes this object for its StreamReader

    def __init__(self, encoding: str) -> None:
        self.has_more = False
        self._encoding = encoding
        self._decoder = DeflateBuffer(cast(Any, self), encoding)
        self._inflated = b""

    def inflate(self, data: bytes) -> bytes:
        try:
            self.has_more = self._decoder.feed_data(data, len(data))
        except HttpProcessingError:
            raise aiohttp.ClientPayloadError(f"it is not {self._encoding}") from None
        inflated, self._inflated = self._inflated, b""
        return inflated

    def feed_data(self, data: bytes, size: int) -> None:
        self._inflated = data


def inflater_for(content_encoding: bytes) -> Inflater | None:
    encoding = content_encoding.strip().lower().decode("latin-1")
    return Inflater(encoding) if encoding in ("gzip", "deflate", "br", "zstd") else None
