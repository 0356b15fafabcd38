"""OpenAI's Responses API, without stored state."""

from plugboard.fronts.openai import lazy_front

RESPONSES = lazy_front("responses")
