import instructor
import ollama
import openai
import pytest
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

TOLD = "Ada is 36 years old."


class Person(BaseModel):
    name: str
    age: int


def as_function(weather):
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        return weather(city)

    return get_weather


@pytest.mark.parametrize("stream", [False, True])
def test_a_round_of_ollama(url, weather, stream):
    messages = [{"role": "user", "content": weather.question}]

    def ask():
        reply = ollama.Client(url).chat(
            "agent", messages, tools=[as_function(weather)], stream=stream
        )
        return [part.message for part in (reply if stream else [reply])]

    calls = [call for part in ask() for call in part.tool_calls or []]
    messages.append({"role": "assistant", "tool_calls": calls})
    for call in calls:
        result = weather(**call.function.arguments)
        messages.append({"role": "tool", "tool_name": call.function.name, "content": result})
    weather.check("".join(part.content for part in ask()))


def test_instructor_extracts_an_object(url):
    client = instructor.from_openai(openai.OpenAI(base_url=f"{url}/v1", api_key="unused"))
    messages = [{"role": "user", "content": TOLD}]
    person = client.create(model="agent", response_model=Person, messages=messages)
    assert (person.name, person.age) == ("Ada", 36)


@pytest.mark.parametrize("kind", [OpenAIChatModel, OpenAIResponsesModel])
def test_pydantic_ai_extracts_an_object_and_makes_a_round(url, weather, kind):
    model = kind("agent", provider=OpenAIProvider(base_url=f"{url}/v1", api_key="unused"))
    assert Agent(model, output_type=Person).run_sync(TOLD).output == Person(name="Ada", age=36)
    weather.check(Agent(model, tools=[as_function(weather)]).run_sync(weather.question).output)
