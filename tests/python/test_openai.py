"""The `openai` package, with only its base URL changed."""

from typing import Literal

import openai
import pytest
from pydantic import BaseModel, Field

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
CHAT = {"model": "test", "messages": QUESTION, "temperature": 0, "max_completion_tokens": 12}


def connect(url, key="unused"):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


@pytest.fixture
def api(url):
    return connect(url)


def plugin(name, **params):
    return {"plugins": [{"name": name, "params": params}]}


def test_a_streamed_chat_equals_the_whole_one(api):
    whole = api.chat.completions.create(**CHAT, n=2, logprobs=True, top_logprobs=2)
    options = {"include_usage": True}
    chunks = list(api.chat.completions.create(**CHAT, stream=True, stream_options=options))
    text = "".join(chunk.choices[0].delta.content for chunk in chunks[:-1])
    assert "Paris" in text
    assert [choice.message.content for choice in whole.choices] == [text, text]
    assert chunks[0].choices[0].delta.role == "assistant"
    assert chunks[-2].choices[0].finish_reason == whole.choices[0].finish_reason
    assert chunks[-1].usage.completion_tokens * 2 == whole.usage.completion_tokens
    entries = whole.choices[0].logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries) == text.encode()
    assert all(entry.top_logprobs[0].logprob == entry.logprob for entry in entries)
    # The package builds its replies without checking them.
    for reply in [whole, *chunks]:
        type(reply).model_validate(reply.to_dict())


def test_the_stream_helper_keeps_samples_apart(api):
    request = CHAT | {"n": 3, "seed": 1, "temperature": 1, "logprobs": True}
    with api.chat.completions.stream(**request) as stream:
        stream.until_done()
        streamed = stream.current_completion_snapshot.choices
    for ours, whole in zip(streamed, api.chat.completions.create(**request).choices, strict=True):
        assert ours.message.content == whole.message.content
        assert len(ours.logprobs.content) == len(whole.logprobs.content)


def test_a_typed_output_is_parsed(api):
    class Place(BaseModel):
        name: str = Field(max_length=20)

    class Answer(BaseModel):
        capital: Place
        continent: Literal["Europe", "Asia"]
        is_large: bool | None

    request = CHAT | {"max_completion_tokens": 80, "response_format": Answer}
    answer = api.chat.completions.parse(**request).choices[0].message.parsed
    assert answer.capital.name == "Paris"
    with api.chat.completions.stream(**request) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == answer


def test_embeddings_come_in_base64_or_as_numbers(api):
    decoded = api.embeddings.create(model="test", input=["a cat", "a dog"])
    plain = api.embeddings.create(model="test", input="a dog", encoding_format="float")
    assert decoded.data[1].embedding == pytest.approx(plain.data[0].embedding, abs=1e-7)
    assert (len(plain.data[0].embedding), decoded.usage.prompt_tokens) == (576, 4)


def test_models_are_listed(api):
    assert [model.id for model in api.models.list()] == [api.models.retrieve("test").id]


def test_a_plugin_runs_through_an_extra_field(api):
    reply = api.chat.completions.create(**CHAT, extra_body=plugin("grammar", choice=["Lyon"]))
    assert reply.choices[0].message.content == "Lyon"


def test_each_error_raises_its_exception(api, guarded_url):
    keyed, long = connect(guarded_url, "secret"), [{"role": "user", "content": "a " * 300}]
    tools = [{"type": "custom", "custom": {"name": "f"}}]
    failing = plugin("rogue", fault="error")
    for client, changes, exception, code in [
        (api, {"messages": long}, openai.BadRequestError, "context_length_exceeded"),
        (api, {"tools": tools}, openai.BadRequestError, "invalid_request"),
        (connect(guarded_url), {}, openai.AuthenticationError, "invalid_api_key"),
        (keyed, {"extra_body": plugin("json")}, openai.PermissionDeniedError, "plugin_not_allowed"),
        (api, {"model": "gpt-4o"}, openai.NotFoundError, "model_not_found"),
        (api, {"extra_body": failing}, openai.UnprocessableEntityError, "plugin_failed"),
        (keyed, {"model": "missing"}, openai.InternalServerError, "model_unavailable"),
    ]:
        with pytest.raises(exception) as raised:
            client.chat.completions.create(**CHAT | changes)
        assert raised.value.code == code

    endless = CHAT | {"max_completion_tokens": 4000, "extra_body": plugin("min-tokens", count=4000)}
    running = keyed.chat.completions.create(**endless, stream=True)
    with running, pytest.raises(openai.RateLimitError):
        keyed.chat.completions.create(**CHAT)


def test_an_error_in_mid_stream_is_raised(api):
    failing = plugin("rogue", fault="error", after=2)
    stream = api.chat.completions.create(**CHAT, stream=True, extra_body=failing)
    assert [next(stream).choices[0].delta.content for _ in range(2)] == ["", "The"]
    with pytest.raises(openai.APIError, match="it gave up"):
        list(stream)
