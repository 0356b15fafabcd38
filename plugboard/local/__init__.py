"""The embedded try-out model. Its heavy packages load only when a model is served."""

from plugboard.local.errors import LocalModelError
from plugboard.local.serving import LocalModel, serve_local_model

__all__ = ["LocalModel", "LocalModelError", "serve_local_model"]
