"""Runs a stage in the real chain against a scripted provider, from a plain pytest test."""

from plugboard.testing.harness import Harness, Reply
from plugboard.testing.script import ToolCall

__all__ = ["Harness", "Reply", "ToolCall"]
