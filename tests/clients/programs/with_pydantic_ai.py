import json
import os
import sys

from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider


class Forecast(BaseModel):
    city: str
    degrees: int


def weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


provider = AnthropicProvider(base_url="http://127.0.0.1:4010", api_key=os.environ["PLUGBOARD_KEY"])
model = AnthropicModel(sys.argv[1], provider=provider)

with Agent(model, tools=[weather]).run_stream_sync("How is the weather?") as run:
    streamed = "".join(run.stream_text(delta=True))

forecast = Agent(model, output_type=Forecast).run_sync("How is the weather?").output

print(json.dumps({"streamed": streamed, "structured": [forecast.model_dump()]}))
