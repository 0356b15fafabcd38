class LocalModelError(Exception):
    """The model cannot be served. The message gives the cause and the fix, ready to print."""
