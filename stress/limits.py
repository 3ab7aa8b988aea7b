"""Under a cap on memory: input far past each limit, and large input within them."""

import json
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from bench.servers import Json

from .server import Target

MEMORY_CAP_MB = 2048
QUEUE, CONNECTIONS = 4, 20
# The long inputs below are measured against this window.
SETTINGS = f"context = 4096\nparallel = 1\nqueue = {QUEUE}\n"
NAMES_A_LIMIT = r"limit|window holds|1 to \d|queue is full|memory_mb|deep|longer than|at most"
ONE: Json = {"prompt": "a", "max_tokens": 1}


def plugin(name: str, **params: object) -> Json:
    return {"plugins": [{"name": name, "params": params}]}


TEN_TIMES: dict[str, tuple[str, Json | str]] = {
    "Body": ("/v1/generate", {"prompt": "a" * (20 << 20)}),
    "Items, as far as a body holds": ("/v1/generate", '{"prompt":[' + "1," * 1_000_000 + "1]}"),
    "Nesting": ("/v1/completions", '{"a":' + "[" * 1280 + "]" * 1280 + "}"),
    "Prompt": ("/v1/generate", {"prompt": " word" * 40_960}),
    "Prompt of one letter, a whole body": ("/api/generate", {"prompt": "a" * 2_000_000}),
    "Long continuations": ("/v1/score", {"prompt": "a", "continuations": ["a" * 30_000] * 64}),
    "Long prompts": ("/v1/completions", {"prompt": ["a" * 30_000] * 64}),
    "Long texts to embed": ("/v1/embeddings", {"input": ["a" * 30_000] * 64}),
    "Messages": ("/api/chat", {"messages": [{"role": "user", "content": "a"}] * 40_960}),
    "Plugins": (
        "/v1/generate",
        ONE | {"plugins": [{"name": "json", "id": f"{i}"} for i in range(160)]},
    ),
    "Stop strings": ("/v1/generate", ONE | {"stop": [f"s{i}" for i in range(2560)]}),
    "Stop strings, a whole body": ("/v1/completions", ONE | {"n": 4, "stop": ["s"] * 290_000}),
    "A stop string": ("/completion", ONE | {"stop": ["s" * 10_240]}),
    "Biases": ("/completion", ONE | {"logit_bias": [["a" * 1_900_000, 1]]}),
    "Logprobs": ("/v1/completions", ONE | {"logprobs": 1000}),
    "Samples": ("/v1/generate", ONE | {"n": 640}),
    "Continuations": ("/v1/score", {"prompt": "a", "continuations": ["b"] * 640}),
    "Prompts in a batch": ("/v1/completions", {"prompt": ["a"] * 20_480}),
    "Tokens shown": ("/v1/inspect", ONE | {"max_tokens": 102, "limit": 49_152}),
    "Tokens shown by a dialect": (
        "/v1/completions",
        {"prompt": ["a"] * 13, "max_tokens": 4000, "logprobs": 100},
    ),
    "Numbers": ("/v1/states", {"prompt": [9] * 2430, "layers": [*range(30)], "positions": "all"}),
    "A phrase": ("/v1/generate", ONE | plugin("ban-phrases", phrases=["p" * 2000])),
    "A grammar's nesting": ("/completion", ONE | {"grammar": "root ::= " + "(" * 240}),
    # In `start`, whose time limit is long enough for the memory to run out first.
    "A plugin's memory": (
        "/v1/generate",
        ONE | plugin("rogue", **{"fault": "eat-memory", "in": "start"}),
    ),
}


def schema(size: int) -> Json:
    properties = {f"field_{i}": {"type": "string", "maxLength": 20} for i in range(size)}
    return {"type": "object", "properties": properties, "required": list(properties)}


# The usual size, and the request of a size.
SCALED: dict[str, tuple[int, Callable[[int], Json]]] = {
    "Prompt tokens": (200, lambda n: {"prompt": " word" * n, "cache": False}),
    "Stop strings": (25, lambda n: {"stop": [f"{i} " * 20 for i in range(n)]}),
    "Biases": (4000, lambda n: {"logit_bias": {i + 100: -1 for i in range(n)}}),
    "Phrases": (300, lambda n: plugin("ban-phrases", phrases=[f"a phrase {i}" for i in range(n)])),
    "Schema properties": (30, lambda n: plugin("json", schema=schema(n))),
}


def measure(server: Target, path: str, body: Json | str) -> tuple[int, float, float]:
    """The status, the seconds, and the MB that the peak is above the start."""
    text = body if isinstance(body, str) else json.dumps(body)
    server.reset_peak_memory()
    before, began = server.memory_mb("VmRSS"), time.perf_counter()
    status, reply = server.ask(path, text)
    if status != 200 and not re.search(NAMES_A_LIMIT, reply):
        raise RuntimeError(f"{path} was refused for another reason: {reply[:300]}")
    return status, time.perf_counter() - began, max(server.memory_mb("VmHWM") - before, 0)


def refusals(server: Target) -> bool:
    print("| Ten times the limit | Status | Time (ms) | Memory (MB) |\n|---|---|---|---|")
    results = {name: measure(server, *request) for name, request in TEN_TIMES.items()}
    endless = {"prompt": "a", "max_tokens": 4000, "logit_bias": {500: 100}}
    for name, held, count in (
        # A key can fill three quarters of it.
        ("Queue", QUEUE, QUEUE),
        ("Connections", CONNECTIONS, CONNECTIONS),
    ):
        clients = [server.open("/v1/generate", endless) for _ in range(held)]
        time.sleep(0.5)
        with ThreadPoolExecutor(10 * count) as pool:
            flood = pool.map(lambda _: measure(server, "/v1/generate", ONE), range(10 * count))
            results[name] = max(flood, key=lambda result: (result[0] != 429, result[1]))
        for client in clients:
            client.close()
        time.sleep(0.5)
    for name, (status, seconds, memory) in results.items():
        print(f"| {name} | {status} | {seconds * 1000:.0f} | {memory:.0f} |")
    return all(400 <= status < 500 and seconds < 1 for status, seconds, _ in results.values())


def growth(server: Target) -> bool:
    print("\n| Within the limits | Size | Time (ms) | Memory (MB) |\n|---|---|---|---|")
    holds = True
    for name, (usual, make) in SCALED.items():
        times, peaks = [], []
        for size in (usual, 10 * usual):
            # One token after a cached prompt, so that the model's time hides little.
            body = {"prompt": "Once upon a time", "max_tokens": 1, "seed": 1} | make(size)
            runs = [measure(server, "/v1/generate", body) for _ in range(5)]
            holds &= all(status == 200 for status, _, _ in runs)
            times.append(median(seconds for _, seconds, _ in runs) * 1000)
            peaks.append(max(memory for _, _, memory in runs))
        # Attention costs more for each token as a prompt grows.
        holds &= times[1] <= times[0] * (20 if name == "Prompt tokens" else 10)
        holds &= peaks[1] <= 10 * max(peaks[0], 5)
        cells = (f"{low:.0f} to {high:.0f}" for low, high in ((usual, 10 * usual), times, peaks))
        print(f"| {name} | {' | '.join(cells)} |")
    return holds


def main() -> None:
    with Target(f"{SETTINGS}[limits]\nconnections = {CONNECTIONS}", MEMORY_CAP_MB) as server:
        holds = [refusals(server), growth(server), server.ask("/v1/generate", ONE)[0] == 200]
    if not all(holds):
        sys.exit("A refusal was wrong or took a second, or a cost grew faster than its input.")


main()
