"""The SDK's helpers that read every text of an answer as the schema's JSON."""

import openai
import pydantic
import pytest

from tests.support.gateway import HELLO
from tests.support.provider import Call, Say, Thought


class Weather(pydantic.BaseModel):
    city: str


class Forecast(pydantic.BaseModel):
    degrees: int


ASKED = {"model": "ant/m", "tools": [openai.pydantic_function_tool(Weather)]}


def chat(client, streamed):
    asked = ASKED | {"messages": HELLO, "response_format": Forecast}
    if streamed:
        with client.chat.completions.stream(**asked) as stream:
            completion = stream.get_final_completion()
    else:
        completion = client.chat.completions.parse(**asked)
    message = completion.choices[0].message
    return message.parsed, [call.function.parsed_arguments for call in message.tool_calls or ()]


def responses(client, streamed):
    asked = ASKED | {"input": HELLO, "text_format": Forecast}
    if streamed:
        with client.responses.stream(**asked) as stream:
            response = stream.get_final_response()
    else:
        response = client.responses.parse(**asked)
    calls = [item.parsed_arguments for item in response.output if item.type == "function_call"]
    return response.output_parsed, calls


@pytest.mark.parametrize("ask", [chat, responses])
def test_remarks_beside_a_call_do_not_break_parsing(gateway, provider, ask, streamed):
    call = Call("Weather", {"city": "Oslo"})
    provider.answer(Say(Thought("Hmm."), "Let me look.", call, "And again.", call, "Wait."))
    assert ask(gateway.openai, streamed) == (None, [Weather(city="Oslo")] * 2)
    provider.answer(Say("Here it is.", Call("respond", {"degrees": 3})))
    assert ask(gateway.openai, streamed) == (Forecast(degrees=3), [])
