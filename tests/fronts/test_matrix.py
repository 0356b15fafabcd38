"""Three fronts by four wires, streamed and whole, through the official SDKs."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fronts.callers import PICTURE, Chat, Messages, Responses, user
from tests.support.provider import Call, Raw, Say, Text, Thought
from tests.support.samples import CLOCK, WEATHER

FRONTS = (Messages, Chat, Responses)
TOOLS = (WEATHER, CLOCK)
QUESTION = user("How is Oslo?")


@pytest.fixture(params=FRONTS)
def front(request):
    return request.param


@pytest.fixture(params=["ant/m", "chat/m", "resp/m", "gem/m"])
def model(request):
    return request.param


@pytest.fixture
def caller(gateway, front, model, streamed):
    return front(gateway, model, streamed)


def test_text_arrives_whole(caller, provider):
    provider.answer(Say(["Grüß ", '"dich"\n', "100% 世界 🌍"]))
    heard = caller.ask(QUESTION)
    assert (heard.text, heard.stop, heard.calls) == ('Grüß "dich"\n100% 世界 🌍', "end_turn", [])
    assert "How is Oslo?" in provider.requests[-1].raw.decode()


def test_parallel_calls_and_their_results_make_the_round_trip(caller, provider):
    cities = [{"city": "Oslo"}, {"city": "Zürich"}]
    provider.answer(Say("Looking.", *(Call("weather", city) for city in cities)), Say("Mild."))
    heard = caller.ask(QUESTION, tools=TOOLS)
    assert heard.calls == [("weather", city) for city in cities]
    assert (heard.text, heard.stop, len(set(heard.ids))) == ("Looking.", "tool_use", 2)
    results = caller.results(heard.ids, "nine degrees")
    assert caller.ask(QUESTION, *heard.echo, *results, tools=TOOLS).text == "Mild."
    sent = provider.requests[-1].raw.decode()
    assert (sent.count("nine degrees"), sent.count("Zürich"), sent.count("Looking.")) == (2, 1, 1)


def test_a_call_without_arguments_and_a_result_without_content(caller, provider):
    provider.answer(Say(Call("clock", "")), Say("Noon."))
    heard = caller.ask(QUESTION, tools=TOOLS)
    assert (heard.calls, heard.text) == ([("clock", {})], "")
    results = caller.results(heard.ids, "")
    assert caller.ask(QUESTION, *heard.echo, *results, tools=TOOLS).text == "Noon."
    words = ("tool_result", "tool_call_id", "function_call_output", "functionResponse")
    assert sum(provider.requests[-1].raw.decode().count(word) for word in words) == 1


def test_reasoning_is_kept_apart_from_text(caller, provider):
    provider.answer(Say(Thought(["Let me ", "see."]), "Mild."))
    heard = caller.ask(effort="low")
    assert (heard.thinking, heard.text) == ("Let me see.", "Mild.")


def test_an_answer_may_be_all_reasoning(caller, provider):
    provider.answer(Say(Thought("Let me see."), stop="max_tokens"))
    heard = caller.ask(effort="low")
    assert (heard.thinking, heard.text, heard.stop) == ("Let me see.", "", "max_tokens")
    assert caller.ask(QUESTION, *heard.echo, user("Go on."), effort="low").text == "Hi"


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-6", "ant/m", "resp/m", "gem/m"])
def test_a_signature_goes_back_to_its_model_and_to_no_other(caller, provider):
    provider.answer(Say(Thought("Let me see.", "c2lnbmVk"), Call("clock")))
    heard = caller.ask(QUESTION, tools=TOOLS, effort="low")
    history = [QUESTION, *heard.echo, *caller.results(heard.ids, "noon")]
    caller.ask(*history, tools=TOOLS, effort="low")
    assert '"c2lnbmVk"' in provider.requests[-1].raw.decode()
    caller.model = "chat/m"
    caller.ask(*history, tools=TOOLS, effort="low")
    assert not any(word in provider.requests[-1].raw for word in (b"c2lnbmVk", b"Let me", b"pb"))


def test_an_image_reaches_the_provider(caller, provider):
    assert caller.ask(caller.picture()).text == "Hi"
    sent = provider.requests[-1].raw.decode()
    assert sent.index("What is this?") < sent.index("image/png") < sent.index(PICTURE)


def test_structured_output_comes_as_json_text(caller, provider):
    def comply(received):
        by_tool = b'"respond"' in received.raw
        return Say(Call("respond", {"degrees": 9}) if by_tool else '{"degrees": 9}')

    provider.answer(comply)
    heard = caller.ask(schema={"type": "object", "properties": {"degrees": {"type": "integer"}}})
    assert (json.loads(heard.text), heard.calls, heard.stop) == ({"degrees": 9}, [], "end_turn")
    assert b'"degrees"' in provider.requests[-1].raw


def test_cached_tokens_are_counted_once(caller, provider):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 5}
    provider.answer(Say("Hi", usage=usage))
    assert caller.ask().usage == (1000, 900, 5)


def test_an_early_error_is_an_http_status(caller, provider):
    provider.answer(Raw({"error": {"message": "Slow down."}}, 429, {"retry-after": "30"}))
    with pytest.raises(caller.sdk.RateLimitError, match="Slow down") as raised:
        caller.ask()
    assert raised.value.response.headers["retry-after"] == "30"


@pytest.mark.parametrize(
    "then", ["cut", {"type": "api_error", "message": "Broke."}], ids=["cut", "error"]
)
def test_a_late_error_is_never_taken_for_success(caller, provider, then):
    provider.answer(Say(["Half an ", "answer"], then=then))
    with pytest.raises(caller.sdk.APIError, match=None if then == "cut" else "Broke") as raised:
        caller.ask()
    assert not isinstance(raised.value, caller.sdk.APIConnectionError)


_WORDS = st.lists(st.text(min_size=1, max_size=8), min_size=1, max_size=4)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)
_INPUTS = st.dictionaries(st.text(max_size=4), _VALUES, max_size=3)
_PARTS = st.one_of(
    st.builds(Text, _WORDS),
    st.builds(Thought, _WORDS),
    st.builds(Call, st.sampled_from(["weather", "clock"]), _INPUTS),
)


@settings(max_examples=25)
@given(
    parts=st.lists(_PARTS, min_size=1, max_size=5),
    stop=st.sampled_from([None, None, "max_tokens", "refusal"]),
)
def test_every_front_hears_the_same_answer_streamed_or_whole(gateway, provider, model, parts, stop):
    provider.default = Say(*parts, stop=stop)
    first, *others = (
        front(gateway, model, streamed).ask(tools=TOOLS, effort="low")
        for front in FRONTS
        for streamed in (False, True)
    )
    assert others == [first] * 5
    assert first.text == "".join(part.text for part in parts if type(part) is Text)
    assert first.calls == [(part.name, part.input) for part in parts if type(part) is Call]
