"""The running gateway: its chain, routes, logs and lifecycle."""
