"""One module for each group of paths. It has `ENDPOINTS`, and may have a `lifespan`."""
