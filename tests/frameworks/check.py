"""Each framework, on its default settings, calls a tool and answers from its result. Use scripts/check-agents."""

import json
import os
import subprocess
import sys
from pathlib import Path

# Without these, two of them reach for their makers' servers.
os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "OPENAI_AGENTS_DISABLE_TRACING": "1"}

import agents
import litellm
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from bench.servers import Logitbox, pulled

MODEL = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-360M-Instruct"
PRESET = "[[presets]]\nname = 'agent'\nmodel = 'bench'\ntemperature = 0\nmax_tokens = 300"
QUESTION = "What is the weather in Paris?"
asked = []


class Person(BaseModel):
    name: str
    age: int


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    asked.append(city)
    return f"It is 23 degrees and sunny in {city}."


def langchain():
    model = ChatOpenAI(model="agent")
    person = model.with_structured_output(Person).invoke("Ada is 36 years old.")
    assert person == Person(name="Ada", age=36), person
    state = create_agent(model, [get_weather]).invoke({"messages": [("user", QUESTION)]})
    return state["messages"][-1].content


def lite_llm():
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    function = {"name": "get_weather", "description": get_weather.__doc__, "parameters": city}
    request = {"model": "openai/agent", "tools": [{"type": "function", "function": function}]}
    messages = [{"role": "user", "content": QUESTION}]
    chunks = list(litellm.completion(**request, messages=messages, stream=True))
    messages.append(litellm.stream_chunk_builder(chunks).choices[0].message)
    for call in messages[1].tool_calls:
        result = get_weather(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return litellm.completion(**request, messages=messages).choices[0].message.content


def agents_sdk():
    reader = agents.Agent(name="reader", model="agent", output_type=Person)
    person = agents.Runner.run_sync(reader, "Ada is 36 years old.").final_output
    assert person == Person(name="Ada", age=36), person
    agent = agents.Agent(name="helper", model="agent", tools=[agents.function_tool(get_weather)])
    return agents.Runner.run_sync(agent, QUESTION).final_output


def vercel(way):
    script = Path(sys.prefix, "vercel.mjs")
    city, answer = subprocess.check_output(["node", script, way, QUESTION], text=True).split(
        "\n", 1
    )
    asked.append(city)
    return answer.strip()


def main():
    file = pulled(MODEL)
    with Logitbox(file, None, PRESET) as server:
        os.environ |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "unused"}
        for name, run in {
            "LangChain": langchain,
            "LiteLLM": lite_llm,
            "OpenAI's Agents SDK": agents_sdk,
            "Vercel's AI SDK": lambda: vercel("generateText"),
            "Vercel's AI SDK, streamed": lambda: vercel("streamText"),
        }.items():
            asked.clear()
            answer = run()
            print(f"{name}: called with {asked}, and answered {answer!r}", flush=True)
            assert "Paris" in asked[0] and "23" in answer


if __name__ == "__main__":
    main()
