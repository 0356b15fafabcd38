"""A chunk that repeats the last but for its piece is not parsed, which must change nothing."""

import json
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugboard.core.errors import ApiError
from plugboard.core.events import BlockStart, Delta
from plugboard.wires.chat.decoder import ChatDecoder
from tests.support.samples import WEATHER
from tests.wires.decoding import events_of

SLOT = "<piece>"
DELTAS = [
    {"content": SLOT},
    {"role": "assistant", "content": SLOT, "reasoning": None},
    {"content": None, "reasoning_content": SLOT},
    {"reasoning": SLOT, "channel": "analysis"},
    {"reasoning": SLOT, "reasoning_details": [{"type": "reasoning.text", "text": SLOT}]},
    {"reasoning_content": SLOT, "content": "a"},
    {"refusal": SLOT},
    {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "weather", "arguments": SLOT}}]},
    {"tool_calls": [{"function": {"name": "weather", "arguments": SLOT}}]},
    {"tool_calls": [{"index": 0, "function": {"arguments": SLOT}}]},
    {"tool_calls": [{"function": {"arguments": SLOT}}]},
]
# As they stand between the quotes. The last five are not one JSON string.
PIECES = ["a", "", " ", "m", "content", "é", "\\u00e9", "\\ud83d", "\\n", "{", "}", "{}", '\\"']
PIECES += ['","', 'a","refusal":"b', "\\", 'a",["b', 'c"],"d']
RUNS = st.tuples(
    st.sampled_from(DELTAS), st.lists(st.sampled_from(PIECES[:13] * 9 + PIECES), min_size=1)
)


def event(delta, piece="", reason=None):
    payload = {"model": "m", "choices": [{"delta": delta, "finish_reason": reason}]}
    return f"data: {json.dumps(payload, separators=(',', ':')).replace(SLOT, piece)}\n\n"


def decoded(reads, eager):
    try:
        events = events_of("openai-chat", reads, tools=[WEATHER | {"eager_input_streaming": eager}])
    except ApiError as error:
        return error.status
    return [e.kind if type(e) is BlockStart else e for e in events]  # a call's id is new each time


@settings(max_examples=1000)
@given(runs=st.lists(RUNS, max_size=4), eager=st.booleans(), at_once=st.booleans())
def test_the_events_are_those_of_a_parse_of_every_chunk(runs, eager, at_once):
    reads = [event(delta, piece) for delta, pieces in runs for piece in pieces]
    reads += event({}, reason="length"), "data: [DONE]\n\n"
    with patch.object(ChatDecoder, "repeats", False):
        expected = decoded(reads, eager)
    assert decoded(["".join(reads)] if at_once else reads, eager) == expected


@pytest.mark.parametrize("delta", DELTAS[:4])
def test_a_run_costs_one_parse_and_still_gives_a_delta_for_each_chunk(delta):
    words = [f"word {n}" for n in range(50)]
    reads = [*(event(delta, word) for word in words), event({}, reason="stop")]
    with patch.object(ChatDecoder, "event", autospec=True, side_effect=ChatDecoder.event) as told:
        events = events_of("openai-chat", reads)
    assert ([e.text for e in events if type(e) is Delta], told.call_count) == (words, 2)
