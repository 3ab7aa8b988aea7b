"""The `ollama` package, with only its host changed."""

import httpx
import ollama
import pytest
from pydantic import BaseModel, Field

GREEDY = {"model": "test", "options": {"temperature": 0, "num_predict": 12}}
QUESTION = "What is the capital of France?"


@pytest.fixture
def api(url):
    return ollama.Client(host=url)


def test_it_generates_and_chats(api):
    whole = api.generate(prompt=QUESTION, logprobs=True, top_logprobs=2, **GREEDY)
    assert "Paris" in whole.response
    assert "".join(entry.token for entry in whole.logprobs) == whole.response
    assert whole.eval_count > 0 and whole.total_duration > whole.eval_duration > 0
    parts = api.chat(messages=[{"role": "user", "content": QUESTION}], stream=True, **GREEDY)
    assert "".join(part.message.content for part in parts) == whole.response
    raw = api.generate(prompt="The capital of France is", raw=True, **GREEDY)
    assert raw.response.startswith(" Paris") and raw.context is None


def test_a_schema_is_enforced(api):
    class Answer(BaseModel):
        capital: str = Field(max_length=20)
        code: str = Field(pattern=r"^\d{3}$")

    reply = api.generate("test", QUESTION, format=Answer.model_json_schema(), options={"seed": 1})
    assert len(Answer.model_validate_json(reply.response).code) == 3


def test_a_conversation_continues_and_branches(api, url):
    first = api.generate(prompt="My name is Ada.", system="Be brief.", **GREEDY)
    second = api.generate(prompt="What is my name?", context=first.context, **GREEDY)
    assert "Ada" in second.response
    text = httpx.post(f"{url}/detokenize", json={"tokens": second.context}).json()["content"]
    assert text.removesuffix("<|im_end|>") == (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nMy name is Ada.<|im_end|>\n"
        f"<|im_start|>assistant\n{first.response}<|im_end|>\n"
        f"<|im_start|>user\nWhat is my name?<|im_end|>\n<|im_start|>assistant\n{second.response}"
    )

    # The package drops the field that counts cached tokens.
    request = GREEDY | {"prompt": "Say hi.", "context": first.context, "stream": False}
    branch = httpx.post(f"{url}/api/generate", json=request, timeout=300).json()
    assert branch["prompt_cached_count"] >= len(first.context)

    api.generate("test", keep_alive=0)
    assert api.ps().models == []
    again = api.generate(prompt="Say hi.", context=first.context, **GREEDY)
    assert again.context == branch["context"] != second.context


def test_it_embeds_and_describes(api):
    assert [len(vector) for vector in api.embed("test", ["a", "b"]).embeddings] == [576, 576]
    assert len(api.embeddings("test", "a").embedding) == 576
    assert [model.model for model in api.list().models] == ["test:latest"]
    assert api.ps().models[0].context_length == 256
    assert api.show("test").modelinfo["llama.block_count"] == 30
    assert api.show("test").modelinfo["llama.context_length"] == 256
    assert api.pull("test").status == "success"


def test_a_plugin_runs_through_the_options(api):
    plugins = [{"name": "grammar", "params": {"choice": ["Lyon"]}}]
    assert api.generate("test", QUESTION, options={"plugins": plugins}).response == "Lyon"


def test_errors_are_raised_before_and_in_a_stream(api):
    with pytest.raises(ollama.ResponseError, match="llama3") as raised:
        api.generate("llama3", QUESTION)
    assert raised.value.status_code == 404
    plugins = [{"name": "rogue", "params": {"fault": "error", "after": 2}}]
    stream = api.generate("test", QUESTION, stream=True, options={"plugins": plugins})
    assert next(stream).response
    with pytest.raises(ollama.ResponseError, match="it gave up"):
        list(stream)
