"""The soak's requests: well-behaved ones in every dialect, and plugins that misbehave."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bench.servers import Json

STORY: Json = {"prompt": "Once upon a time"}
CHAT: Json = {"messages": [{"role": "user", "content": "Name a city in France."}]}
GENERATING: list[tuple[str, Json]] = [
    ("/v1/generate", STORY | {"n": 2}),
    ("/v1/generate", CHAT | {"stream": True}),
    ("/v1/chat/completions", CHAT | {"stream": True}),
    ("/v1/completions", {"prompt": ["One, two,", "A, B,"], "echo": True, "logprobs": 1}),
    ("/api/generate", STORY),
    ("/api/chat", CHAT | {"stream": False}),
    ("/completion", STORY | {"stream": True, "n_probs": 2}),
    ("/api/v1/generate", STORY),
    ("/api/extra/generate/stream", STORY),
]
SCHEMA: Json = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 12}}}
PLUGINS: list[list[Json]] = [
    [],
    [{"name": "json", "params": {"schema": SCHEMA}}],
    [{"name": "ban-phrases", "params": {"phrases": ["Paris", "little"]}}, {"name": "xtc"}],
    [{"name": "prompt-lookup"}, {"name": "dry"}],
]
OTHERS: list[tuple[str, Json]] = [
    ("/v1/score", STORY | {"continuations": [" there was", " in Paris"]}),
    ("/v1/logits", STORY | {"limit": 5}),
    ("/v1/states", STORY),
    ("/v1/inspect", STORY | {"seed": 1, "top_k": 3}),
    ("/v1/embeddings", {"input": ["a cat", "a dog"]}),
    ("/v1/generate", STORY | {"model": "spare", "seed": 1, "max_tokens": 4}),
]

STEERING: Json = {"layer": 12, "vector": [(-1) ** index for index in range(576)]}
DRIVING: list[list[Json]] = [
    [{"name": "beam-search"}, {"name": "json", "params": {"schema": SCHEMA}}],
    [{"name": "smc", "params": {"particles": 4}}, {"name": "guidance"}],
    [{"name": "best-of", "params": {"n": 2}}, {"name": "contrast", "params": {"model": "spare"}}],
    [{"name": "heal"}, {"name": "dola", "params": {"layers": [9]}}],
    [{"name": "steer", "params": STEERING}, {"name": "draft-model", "params": {"model": "spare"}}],
]
OTHERS += [
    ("/v1/generate", STORY | {"plugins": plugins, "seed": 1, "max_tokens": 5})
    for plugins in DRIVING
]

WEATHER: Json = {"name": "weather", "parameters": SCHEMA | {"required": ["city"]}}
CALL: Json = {"id": "call-1", "function": {"name": "weather", "arguments": '{"city": "Nice"}'}}
AGENT: Json = {"tools": [{"type": "function", "function": WEATHER}], "seed": 1, "max_tokens": 30}
RESULT: list[Json] = [
    {"role": "assistant", "tool_calls": [CALL | {"type": "function"}]},
    {"role": "tool", "tool_call_id": "call-1", "content": "Sunny."},
]
# Each fills much of the window, so that the others must wait for it, or make room.
LONG: list[tuple[str, Json]] = [
    ("/v1/generate", {"prompt": "The cat sat on the mat. " * 55, "seed": 1, "max_tokens": 4}),
    ("/v1/chat/completions", CHAT | AGENT | {"tool_choice": "required"}),
    ("/v1/chat/completions", AGENT | {"messages": CHAT["messages"] + RESULT, "max_tokens": 6}),
]

SYSTEM: Json = {"role": "system", "content": "You are a guide. Answer in a few plain words."}
CONVERSATIONS = [
    [f"Name a city in {country}.", "What is it known for?", "Name another."]
    for country in ("Peru", "Japan", "Kenya")
]

IN_ANY_CALL = ["trap", "error", "huge-error", "loop", "loop-in-host", "recurse", "eat-memory"]
IN_ANY_CALL += ["flood-emit", "flood-log", "emit-non-json", "huge-tokenize", "unknown-token-bytes"]
IN_THEIR_OWN = ["nan", "infinity", "short-vector", "short-mask", "huge-vector", "bad-id"]
IN_THEIR_OWN += ["ban-everything", "rewind-nothing", "rewind-unheld"]
SAMPLER_FAULTS: list[Json] = [
    *({"fault": fault, "in": call} for fault in IN_ANY_CALL for call in ("step", "accept")),
    *(
        {"fault": fault, "in": call}
        for fault in ("trap", "eat-memory")
        for call in ("start", "finish")
    ),
    *({"fault": fault, "after": 2} for fault in IN_ANY_CALL),
    *({"fault": fault} for fault in IN_THEIR_OWN),
]

SEARCH_FAULTS = ["forks-forever", "forks-and-drops-forever", "advances-forever", "loops"]
SEARCH_FAULTS += ["keeps-a-dropped-branch", "never-commits"]
BAD_NEEDS: list[Json] = [
    {"steer": [0, 576, "NaN"]},
    {"steer": [0, 5, "1"]},
    {"companions": [["spare", [9]]]},
    {"state": 0},
]
FAULTS: list[Json] = [
    *({"name": "rogue", "params": params} for params in SAMPLER_FAULTS),
    *({"name": "rogue-search", "params": {"fault": fault}} for fault in SEARCH_FAULTS),
    *({"name": "prober", "params": params} for params in BAD_NEEDS),
]

# These differ from one run to the next.
VOLATILE = ("created", "timings", "usage", "_duration", "cached")
IN_EVERY_CHUNK = (".choices[].index", ".choices[].finish_reason", ".choices[].logprobs")


@dataclass(frozen=True)
class Request:
    path: str
    body: Json


def generating(plugins: list[Json], seed: int) -> list[Request]:
    settings = {"plugins": plugins, "seed": seed, "max_tokens": 6}
    return [Request(path, body | settings) for path, body in GENERATING]


def well_behaved() -> list[Request]:
    generations = [one for seed, chain in enumerate(PLUGINS) for one in generating(chain, seed)]
    return generations + [Request(path, body) for path, body in OTHERS + LONG]


def output(reply: str) -> dict[str, list[Any]]:
    """All that a reply says, by field. How a stream is cut into events doesn't count."""
    found: dict[str, list[Any]] = {}
    for line in reply.splitlines():
        if "{" in line:
            for name, value in leaves("", json.loads(line[line.index("{") :])):
                found.setdefault(name, []).append(value)
    texts = (".text", ".content", ".response", ".token")
    return {
        name: ["".join(filter(None, values))] if name.endswith(texts) else distinct(name, values)
        for name, values in found.items()
    }


def distinct(name: str, values: list[Any]) -> list[Any]:
    """A list counts in full, and of a field that every event repeats, only the last."""
    return values if "[]" in name and name not in IN_EVERY_CHUNK else values[-1:]


def is_an_id(name: str, key: str) -> bool:
    return key == "id" and (name == "" or name.endswith("tool_calls[]"))


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            is_volatile = any(part in key for part in VOLATILE) or is_an_id(name, key)
            if not is_volatile:
                yield from leaves(f"{name}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(f"{name}[]", inner)
    else:
        yield name, value
