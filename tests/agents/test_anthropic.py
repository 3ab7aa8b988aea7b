import anthropic
import pytest
from pydantic import BaseModel

HELLO = {"model": "agent", "max_tokens": 40, "messages": [{"role": "user", "content": "Hi"}]}


class Person(BaseModel):
    name: str
    age: int


@pytest.fixture
def api(url):
    """It checks each reply and event against the package's types."""
    return anthropic.Anthropic(base_url=url, api_key="unused", _strict_response_validation=True)


def ask(api, is_streamed, request):
    if not is_streamed:
        return api.messages.create(**request)
    with api.messages.stream(**request) as stream:
        return stream.get_final_message()


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_round(api, weather, is_streamed):
    tool = {
        "name": weather.name,
        "description": weather.description,
        "input_schema": weather.schema,
    }
    messages = [{"role": "user", "content": weather.question}]
    request = {"model": "agent", "messages": messages, "tools": [tool]}
    message = ask(api, is_streamed, request | {"max_tokens": 60})
    read = message.usage.input_tokens + message.usage.cache_read_input_tokens
    assert (message.stop_reason, api.messages.count_tokens(**request).input_tokens) == (
        "tool_use",
        read,
    )
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": weather(**call.input)}
        for call in message.content
    ]
    messages += [
        {"role": "assistant", "content": message.content},
        {"role": "user", "content": results},
    ]
    weather.check(ask(api, is_streamed, request | {"max_tokens": 60}).content[0].text)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_it_reasons_when_asked_and_within_its_budget(api, is_streamed):
    request = HELLO | {"model": "thinker", "max_tokens": 16}
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 5}}
    kinds = [
        [block.type for block in ask(api, is_streamed, r).content]
        for r in (request, request | thinking)
    ]
    assert kinds == [["text"], ["thinking", "text"]]


def test_a_schema_a_prefill_and_a_stop_sequence(api):
    told = {"messages": [{"role": "user", "content": "Ada is 36 years old."}]}
    parsed = api.messages.parse(**HELLO | told, output_format=Person)
    assert parsed.parsed_output == Person(name="Ada", age=36)
    begun = [*HELLO["messages"], {"role": "assistant", "content": "Count: 1, 2, 3,"}]
    message = api.messages.create(**HELLO | {"messages": begun}, stop_sequences=[", 5"])
    assert (message.content[0].text, message.stop_reason, message.stop_sequence) == (
        " 4",
        "stop_sequence",
        ", 5",
    )


def test_each_error_raises_its_exception(api):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    for content, words in [([image], "only text"), ("a " * 3000, "prompt is too long")]:
        with pytest.raises(anthropic.BadRequestError, match=words):
            api.messages.create(**HELLO | {"messages": [{"role": "user", "content": content}]})
    failing = {"plugins": [{"name": "rogue", "params": {"fault": "error", "after": 2}}]}
    with pytest.raises(anthropic.APIStatusError, match="it gave up"):
        ask(api, True, HELLO | {"extra_body": failing})
