"""A custom stage works on every front without knowing which it is."""

import pytest

from tests.fronts.callers import Chat, Messages, Responses, user
from tests.support.provider import Call, Say, Thought
from tests.support.samples import WEATHER

STAGE = """
from plugboard import ApiError, BlockStart, BlockStop, Delta, Finish, exchange_of

def mask(event):
    if isinstance(event, Delta):
        if "forbidden" in event.text:
            raise ApiError(403, "the guard refused the answer")
        event = Delta(event.kind, event.text.replace("secret", "***"))
    if isinstance(event, Finish):
        yield BlockStart({"type": "tool_use", "id": "toolu_x", "name": "log", "input": {"n": 1}})
        yield BlockStop()
    yield event

async def stage(request, handler):
    exchange = exchange_of(request)
    [asked] = exchange.request["messages"][-1]["content"]
    exchange.update(system=f"They said {asked['text']}")
    exchange.add_filter(mask)
    return await handler(request)
"""


@pytest.fixture(scope="module")
def guarded(launch_for_module):
    config = '[[stages]]\nuse = "./guard.py:stage"\nname = "guard"\nafter = "files"'
    return launch_for_module(config, files={"guard.py": STAGE})


@pytest.fixture(params=[Messages, Chat, Responses])
def caller(request, guarded, streamed):
    return request.param(guarded, "ant/m", streamed)


def test_a_stage_changes_the_request_and_the_answer_alike_on_every_front(caller, provider):
    call = Call("weather", {"city": "secret"})
    provider.answer(Say(Thought("A secret."), "The secret is out.", call))
    heard = caller.ask(user("hello"), tools=[WEATHER], effort="low")
    assert provider.sent["system"][0]["text"] == "They said hello"
    assert (heard.thinking, heard.text) == ("A ***.", "The *** is out.")
    assert heard.calls[0] == ("weather", {"city": "***"})
    assert heard.calls[1][0] == "log"


def test_a_filter_that_raises_blocks_the_answer_on_every_front(caller, provider):
    provider.answer(Say(["Now ", "forbidden"]))
    with pytest.raises(caller.sdk.APIError, match="the guard refused"):
        caller.ask()
