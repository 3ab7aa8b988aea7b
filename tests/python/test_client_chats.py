"""The client's tool calls and reasoning, beside what the `openai` package gets."""

import json

import numpy as np
import openai
import pytest
from logitbox import Client, ToolCall, as_message, join, tool_calls

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "parameters": CITY}
OPENAIS_TOOLS = [{"type": "function", "function": WEATHER}]
QUESTION = [{"role": "user", "content": "What is the weather in Paris?"}]
ASK = {
    "messages": QUESTION,
    "tool_choice": "required",
    "parallel_tool_calls": False,
    "temperature": 0,
}


def chat(url, **request):
    api = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
    return api.chat.completions.create(**request)


def test_a_call_and_its_result_go_back_as_they_do_with_openai(client, url):
    theirs = chat(url, model="test", tools=OPENAIS_TOOLS, **ASK).choices[0].message
    [expected] = theirs.tool_calls
    reply = client.generate(tools=[WEATHER], **ASK)
    [call] = tool_calls(reply)
    assert (reply["finish_reason"], call.name) == ("tool_calls", expected.function.name)
    assert call.arguments == json.loads(expected.function.arguments) == {"city": "Paris"}

    result = {"role": "tool", "tool_call_id": expected.id, "content": '{"°C": [21, 23]}'}
    again = {"tools": OPENAIS_TOOLS, "tool_choice": "none", "temperature": 0, "max_tokens": 4}
    answered = chat(url, model="test", messages=[*QUESTION, theirs, result], **again)
    messages = [*QUESTION, as_message(reply), call.result({"°C": np.array([21, 23])})]
    ours = client.generate(messages=messages, **again)
    assert (ours["answer"], tool_calls(ours)) == (answered.choices[0].message.content, [])
    assert ours["usage"]["prompt_tokens"] == answered.usage.prompt_tokens
    assert call.result("sunny") == {"role": "tool", "tool_call_id": call.id, "content": "sunny"}


def comparable(reply):
    """Without what differs from one request to the next."""
    calls = [(call.name, call.arguments) for call in tool_calls(reply)]
    return {**reply, "tool_calls": calls, "usage": None, "timings": None}


def test_a_joined_stream_equals_the_whole_reply_and_loses_a_cut_call(client):
    request = {"tools": [WEATHER], "seed": 1, "logprobs": 0, **ASK}
    whole, pieces = client.generate(**request), list(client.stream(**request))
    assert comparable(join(pieces)) == comparable(whole) == comparable(join(pieces))
    with pytest.raises(ValueError, match="last piece"):
        join(pieces[:-1])

    in_the_city = 1 + [entry["token"] for entry in whole["logprobs"]].index("Paris")
    pieces = list(client.stream(max_tokens=in_the_city, **request))
    assert any(piece["tool_calls"] for piece in pieces)
    assert (join(pieces)["finish_reason"], tool_calls(join(pieces))) == ("length", [])


def test_several_calls_in_a_stream_stay_apart():
    def piece(*parts):
        calls = [{"index": n, "id": f"c{n}", "name": "f", "arguments": text} for n, text in parts]
        return {"text": "", "tokens": [], "tool_calls": calls}

    last = piece((1, "2}")) | {"finish_reason": "tool_calls"}
    reply = join([piece((0, '{"a"')), piece((0, ": 1}"), (1, '{"a": ')), last])
    assert tool_calls(reply) == [ToolCall("c0", "f", {"a": 1}), ToolCall("c1", "f", {"a": 2})]


def test_reasoning_arrives_apart_from_the_answer(varied_url):
    plugins = [
        {"name": "thinking-budget", "params": {"tokens": 3}},
        {"name": "min-tokens", "params": {"count": 12}},
    ]
    request = {"messages": QUESTION, "temperature": 0, "max_tokens": 12}
    theirs = chat(varied_url, model="reasons", extra_body={"plugins": plugins}, **request)
    expected = theirs.choices[0].message
    assert expected.reasoning_content and expected.content
    with Client(varied_url, model="reasons") as client:
        streamed = join(client.stream(plugins=plugins, **request))
        for reply in [client.generate(plugins=plugins, **request), streamed]:
            assert as_message(reply) == {
                "role": "assistant",
                "content": expected.content,
                "reasoning": expected.reasoning_content,
            }
