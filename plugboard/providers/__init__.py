"""Providers: their addresses and credentials, the models they serve, and the HTTP call."""
