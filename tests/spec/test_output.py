"""The message object and its stream."""

import pytest

from tests.support.gateway import HELLO
from tests.support.provider import Call, Say, Thought
from tests.support.samples import CLOCK, WEATHER, tool_result, user

WIRES = pytest.mark.parametrize("model", ["chat/m", "anthropic/claude-sonnet-4-6"])
THINK = {"type": "adaptive"}


@WIRES
def test_a_tool_loop_runs_through_the_sdk(gateway, provider, model, streamed):
    provider.answer(
        Say("Looking.", Call("weather", {"city": "Oslo"}), Call("clock")), Say("Sunny.")
    )
    options = {"model": model, "tools": [WEATHER, CLOCK], "streamed": streamed}
    first = gateway.message(**options)
    assert first.stop_reason == "tool_use"
    assert [block.type for block in first.content] == ["text", "tool_use", "tool_use"]
    assert [block.input for block in first.content[1:]] == [{"city": "Oslo"}, {}]

    results = [tool_result("21 °C", id=block.id) for block in first.content[1:]]
    replayed = {"role": "assistant", "content": [block.model_dump() for block in first.content]}
    second = gateway.message(messages=[*HELLO, replayed, user(*results)], **options)
    assert (second.content[0].text, second.stop_reason) == ("Sunny.", "end_turn")
    assert provider.requests[-1].raw.count(first.content[1].id.encode()) == 2


@WIRES
def test_the_stream_has_the_standard_event_sequence(gateway, provider, model):
    provider.answer(Say(Thought(["a", "b"]), ["c", "d"], Call("weather", {"city": "Oslo"})))
    events = gateway.events(model=model, tools=[WEATHER], thinking=THINK)
    assert all(name == data["type"] for name, data in events)
    steps = [
        (data.get("index"), data.get("delta", {}).get("type", name))
        for name, data in events
        if data.get("delta", {}).get("type") != "signature_delta"
    ]
    assert steps == [
        (None, "message_start"),
        (0, "content_block_start"),
        (None, "ping"),
        *[(0, "thinking_delta")] * 2,
        (0, "content_block_stop"),
        (1, "content_block_start"),
        *[(1, "text_delta")] * 2,
        (1, "content_block_stop"),
        (2, "content_block_start"),
        (2, "input_json_delta"),
        (2, "content_block_stop"),
        (None, "message_delta"),
        (None, "message_stop"),
    ]
