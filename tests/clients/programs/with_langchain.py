import json
import os
import sys

from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from pydantic import BaseModel


class Forecast(BaseModel):
    city: str
    degrees: int


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


model = ChatAnthropic(
    model=sys.argv[1], base_url="http://127.0.0.1:4010", api_key=os.environ["PLUGBOARD_KEY"]
)

messages, streamed = ["How is the weather?"], ""
for _turn in range(2):
    first, *rest = model.bind_tools([weather]).stream(messages)
    answer = sum(rest, first)
    streamed += answer.text
    messages += [answer, *map(weather.invoke, answer.tool_calls)]

structured = [
    model.with_structured_output(Forecast, method=method).invoke(messages[:1]).model_dump()
    for method in ("function_calling", "json_schema")
]

print(json.dumps({"streamed": streamed, "structured": structured}))
