"""Requests, events, errors and the exchange. Nothing here does I/O."""
