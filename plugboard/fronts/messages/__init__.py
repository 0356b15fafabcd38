"""Anthropic's Messages API."""

from plugboard.core.front import Front
from plugboard.fronts.messages.encoder import envelope
from plugboard.fronts.messages.parser import parse

MESSAGES = Front("messages", parse, envelope)
