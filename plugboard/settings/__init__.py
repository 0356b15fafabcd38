"""The config file: its sections, and how it is read."""

from plugboard.settings.loader import load_settings
from plugboard.settings.root import Settings

__all__ = ["Settings", "load_settings"]
