"""Token counts, from wherever each OpenAI-compatible server puts them."""

from typing import Any

from plugboard.core.events import Usage
from plugboard.core.json import Json
from plugboard.wires.history import count

_READS = (
    "cached_tokens",
    "prompt_cache_hit_tokens",
    "num_cached_tokens",
    "cache_read_input_tokens",
)
_WRITES = ("cache_write_tokens", "cache_creation_input_tokens", "cache_created_input_tokens")


def read_usage(usage: Json, asked: str = "prompt_tokens", said: str = "completion_tokens") -> Usage:
    """Responses has the same counts as Chat Completions, under other names."""
    prompt, output = count(usage.get(asked)), count(usage.get(said))
    prompt_details = usage.get(f"{asked}_details")
    reads, writes = _first(_READS, prompt_details, usage), _first(_WRITES, prompt_details, usage)
    reasoning = _first(("reasoning_tokens",), usage.get(f"{said}_details"), usage)
    # Some vendors count reasoning apart. It then shows in the total, or exceeds the completion.
    beyond_prompt = count(usage.get("total_tokens")) - prompt
    if beyond_prompt > output:
        output = beyond_prompt
    elif reasoning > output and not _is_estimate(reasoning, output):
        output += reasoning
    return Usage(max(prompt - reads - writes, 0), output, reads, writes, 0, min(reasoning, output))


def _is_estimate(reasoning: int, output: int) -> bool:
    """OpenRouter counts reasoning with a tokenizer of its own, which can overshoot a little."""
    return reasoning <= output * 1.2


def _first(names: tuple[str, ...], *holders: Any) -> int:
    for holder in holders:
        if type(holder) is dict and not holder.keys().isdisjoint(names):
            for name in names:
                if tokens := count(holder.get(name)):
                    return tokens
    return 0
