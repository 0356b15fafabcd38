"""OpenAI's Chat Completions API."""

from plugboard.fronts.openai import lazy_front

CHAT = lazy_front("chat")
