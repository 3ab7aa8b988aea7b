"""Shows and checks SmolLM3-3B through the `openai` package. Use scripts/check-models."""

import re
import subprocess
import sys
import time
from pathlib import Path

from openai import OpenAI
from pydantic import BaseModel

from bench.servers import LOGITBOX, Logitbox

MODEL = ":".join(["HuggingFaceTB/SmolLM3-3B", *sys.argv[1:]])
# Its embeddings: 128,256 × 2,048 values of two bytes.
LARGEST_TENSOR_MB = 501
TURNS = [
    ("I have 3 apples and buy 4 more. How many do I have? Answer briefly.", "7"),
    ("I eat 2 of them. How many are left?", "5"),
    ("Now double that number.", "10"),
]
# A short system message, since the template's own takes a while to read.
SYSTEM = {"role": "system", "content": "You are a concise assistant."}
# With some seeds the model ends its turn inside its reasoning, on llama.cpp's own kernels too.
SETTINGS = {"model": "bench", "temperature": 0.6, "top_p": 0.95, "seed": 2, "max_tokens": 1500}


class Capital(BaseModel):
    city: str
    on_the_coast: bool


def pull():
    """Also checks the import's memory, up to the moment when `pull` loads what it has made."""
    peak_mb = 0
    with subprocess.Popen([LOGITBOX, "pull", MODEL], stdout=subprocess.PIPE, text=True) as process:
        about = Path(f"/proc/{process.pid}")
        while process.poll() is None:
            peak = re.search(r"VmHWM:\s*(\d+)", (about / "status").read_text())
            if not peak or ".gguf" in (about / "maps").read_text():
                break
            peak_mb = int(peak[1]) // 1024
            time.sleep(0.02)
        file = process.stdout.read().strip()
    assert process.returncode == 0
    print(f"Peak memory before the load: {peak_mb} MB; the largest tensor: {LARGEST_TENSOR_MB} MB")
    assert peak_mb < 1.5 * LARGEST_TENSOR_MB
    return Path(file)


def show(question, reply):
    message = reply.choices[0].message
    reasoning = getattr(message, "reasoning_content", "")
    print(f"> {question}")
    if reasoning:
        print(f"  ({len(reasoning.split())} words of reasoning: {reasoning[:60]!r}…)")
    cached = reply.usage.prompt_tokens_details.cached_tokens
    print(f"  {message.content!r} [{cached} of {reply.usage.prompt_tokens} cached]", flush=True)
    assert reply.choices[0].finish_reason == "stop"
    assert "think>" not in message.content + reasoning
    return message.content, reasoning


def chat(client, reasons):
    print(f"\nReasoning {'on' if reasons else 'off'}")
    messages, effort = [SYSTEM], "high" if reasons else "none"
    for question, expected in TURNS:
        messages.append({"role": "user", "content": question})
        reply = client.chat.completions.create(
            messages=messages, reasoning_effort=effort, **SETTINGS
        )
        answer, reasoning = show(question, reply)
        assert expected in answer and bool(reasoning) == reasons
        # Its template ignores `reasoning_content`, and the model would then stop reasoning.
        thought = f"<think>\n{reasoning}\n</think>\n\n" if reasons else ""
        messages.append({"role": "assistant", "content": thought + answer})


def schema_after_reasoning(client):
    print("\nA schema after reasoning")
    question = "Give the capital of Australia and whether it is on the coast, as JSON."
    messages = [SYSTEM, {"role": "user", "content": question}]
    reply = client.chat.completions.parse(messages=messages, response_format=Capital, **SETTINGS)
    _, reasoning = show(question, reply)
    assert reasoning and reply.choices[0].message.parsed.city == "Canberra"


def main():
    file = pull()
    print(f"{MODEL}: {file.stat().st_size / 1e9:.2f} GB")
    with Logitbox(file, threads=None) as server:
        client = OpenAI(base_url=f"{server.url}/v1", api_key="unused", timeout=1800)
        chat(client, reasons=True)
        chat(client, reasons=False)
        schema_after_reasoning(client)


main()
