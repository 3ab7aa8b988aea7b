"""These run against the server that tests/e2e/clients.rs starts. Its preset `agent` is greedy."""

import os

import pytest


@pytest.fixture(scope="session")
def url():
    return os.environ["LOGITBOX_URL"]


class Weather:
    """A tool, and the round that every client makes with it."""

    question = "What is the weather in Paris?"
    name, description = "get_weather", "Get the current weather in a city."

    def __init__(self):
        self.asked = []
        self.schema = {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        }

    def __call__(self, city):
        self.asked.append(city)
        return f"It is 23 degrees and sunny in {city}."

    def check(self, answer):
        assert self.asked == ["Paris"] and "23" in answer, (self.asked, answer)


@pytest.fixture
def weather():
    return Weather()
