"""Each program runs a streamed tool loop, then asks for structured output in each way it can."""

import json
from pathlib import Path

import pytest

from tests.support.provider import Call, Say, Thought

PROGRAMS = sorted(p for p in Path(__file__).with_name("programs").iterdir() if p.is_file())
FORECAST = {"city": "Tromsø", "degrees": -3}


def forecast(received):
    """Through the one tool that is offered, whatever the framework or plugboard named it."""
    (tool,) = received.body["tools"]
    return Say(Call(tool["function"]["name"], FORECAST))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_a_framework_runs_a_streamed_tool_loop_and_gets_structured_output(
    desk, gateway, provider, program
):
    calls = [Call("weather", {"city": city}) for city in ("Tromsø", "Lima")]
    provider.answer(Say(Thought("Two cities."), *calls), Say(["Sunny ", "in both ", "☀"]))
    provider.default = forecast

    language = "python" if program.suffix == ".py" else "ts"
    result = json.loads(desk.script(language, program.read_text(), "main", reach=gateway))

    first, second, *structured = (request.body for request in provider.requests)
    assert first["stream"]
    assert result["streamed"] == "Sunny in both ☀"
    *_, asked, one, other = second["messages"]
    assert [one["content"], other["content"]] == ["sunny in Tromsø", "sunny in Lima"]
    assert [one["tool_call_id"], other["tool_call_id"]] == [c["id"] for c in asked["tool_calls"]]
    assert structured
    assert result["structured"] == [FORECAST] * len(structured)
