import json

import openai
import pytest
from pydantic import BaseModel


class Person(BaseModel):
    name: str
    age: int


@pytest.fixture
def api(url):
    """It checks each reply and event against the package's types."""
    return openai.OpenAI(base_url=f"{url}/v1", api_key="unused", _strict_response_validation=True)


def function(weather):
    return {"name": weather.name, "description": weather.description, "parameters": weather.schema}


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_round_of_chat_completions(api, weather, is_streamed):
    messages = [{"role": "user", "content": weather.question}]
    tools = [{"type": "function", "function": function(weather) | {"strict": True}}]

    def ask():
        if not is_streamed:
            return api.chat.completions.create(model="agent", messages=messages, tools=tools)
        with api.chat.completions.stream(model="agent", messages=messages, tools=tools) as stream:
            return stream.get_final_completion()

    choice = ask().choices[0]
    assert choice.finish_reason == "tool_calls"
    messages.append(choice.message)
    for call in choice.message.tool_calls:
        result = weather(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    weather.check(ask().choices[0].message.content)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_round_of_responses(api, weather, is_streamed):
    items = [{"role": "user", "content": weather.question}]
    tools = [{"type": "function", **function(weather)}, {"type": "web_search"}]

    def ask():
        if not is_streamed:
            return api.responses.create(model="agent", input=items, tools=tools)
        with api.responses.stream(model="agent", input=items, tools=tools) as stream:
            numbers = [event.sequence_number for event in stream]
            assert numbers == list(range(len(numbers)))
            return stream.get_final_response()

    response = ask()
    assert [tool.type for tool in response.tools] == ["function"]
    for call in response.output:
        result = weather(**json.loads(call.arguments))
        items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": result}]
    weather.check(ask().output_text)


def test_a_response_has_reasoning_a_schema_and_plugins(api):
    person = api.responses.parse(model="agent", input="Ada is 36 years old.", text_format=Person)
    assert person.output_parsed == Person(name="Ada", age=36)

    budget = {"name": "thinking-budget", "params": {"tokens": 5}}
    request = {"model": "thinker", "input": "Hi", "max_output_tokens": 16}
    request |= {"extra_body": {"plugins": [budget]}}
    whole = api.responses.create(**request)
    assert [item.type for item in whole.output] == ["reasoning", "message"]
    assert 0 < whole.usage.output_tokens_details.reasoning_tokens < whole.usage.output_tokens
    events = list(api.responses.create(**request, stream=True))
    for kind, item in zip(["reasoning_text", "output_text"], whole.output, strict=True):
        deltas = [event.delta for event in events if event.type == f"response.{kind}.delta"]
        assert "".join(deltas) == item.content[0].text


def test_a_response_takes_the_history_that_codex_sends(api):
    picture = {"type": "input_image", "image_url": "data:,"}
    items = [
        {"role": "developer", "content": [{"type": "input_text", "text": "Be brief."}]},
        {"role": "user", "content": "Hi"},
        {"type": "reasoning", "summary": [], "encrypted_content": "abc"},
        {"type": "custom_tool_call", "call_id": "1", "name": "apply_patch", "input": "a patch"},
        {"type": "custom_tool_call_output", "call_id": "1", "output": [picture]},
    ]
    request = {"model": "agent", "input": items, "max_output_tokens": 1, "store": False}
    response = api.responses.create(**request, text={"verbosity": "low"})
    assert (response.status, response.incomplete_details.reason) == (
        "incomplete",
        "max_output_tokens",
    )


def test_a_response_fails_as_the_package_expects(api):
    with pytest.raises(openai.BadRequestError, match="nothing is stored"):
        api.responses.create(model="agent", input="Hi", previous_response_id="resp_1")
    failing = {"plugins": [{"name": "rogue", "params": {"fault": "error", "after": 2}}]}
    *_, last = api.responses.create(model="agent", input="Hi", stream=True, extra_body=failing)
    assert last.type == "response.failed" and "it gave up" in last.response.error.message
