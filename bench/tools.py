"""Tool calls on questions of the Berkeley Function Calling Leaderboard. Use scripts/bench-tools."""

import argparse
import json
import random
import re
import statistics
import sys
import time
from collections import Counter, defaultdict
from importlib import import_module, resources
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jsonschema

from .servers import Json, LlamaServer, Logitbox, Server, pulled

CATEGORIES = ["simple_python", "multiple", "parallel", "parallel_multiple"]
# BFCL's own names for types, and what its harness sends to OpenAI's API for them.
TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
THREADS = 2


def read(path: str) -> list[Json]:
    lines = resources.files("bfcl_eval").joinpath("data", path).read_text(encoding="utf-8")
    return [json.loads(line) for line in lines.splitlines()]


def questions(count: int) -> list[Json]:
    """A seeded draw from all the categories, each with its `category` and `answer`."""
    pool = []
    for category in CATEGORIES:
        file = f"BFCL_v4_{category}.json"
        answers = {entry["id"]: entry["ground_truth"] for entry in read(f"possible_answer/{file}")}
        pool += [q | {"category": category, "answer": answers[q["id"]]} for q in read(file)]
    return random.Random(0).sample(pool, count)


def as_schema(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    is_type = isinstance(value.get("type"), str)
    own = {"type": TYPES.get(value["type"], value["type"])} if is_type else {}
    return {key: as_schema(part) for key, part in value.items()} | own


def tools(functions: list[Json]) -> list[Json]:
    return [{"type": "function", "function": as_schema(function)} for function in functions]


def left_in_text(text: str) -> list[Json]:
    """llama-server doesn't parse SmolLM3's calls, and it would be unfair to count them as wrong."""
    try:
        calls = [json.loads(body) for body in re.findall(r"(?s)<tool_call>(.*?)</tool_call>", text)]
        return [
            {"name": call["name"], "arguments": json.dumps(call["arguments"])} for call in calls
        ]
    except (json.JSONDecodeError, KeyError, TypeError):
        return []


def ask(server: Server, question: Json, **settings: Any) -> tuple[list[Json], str]:
    """The calls, and why the reply ended."""
    body = {"messages": question["question"][0], "tools": tools(question["function"])}
    body |= {"parallel_tool_calls": True, "top_k": 0, "top_p": 1, "min_p": 0, "max_tokens": 400}
    try:
        choice = json.loads(server.post("/v1/chat/completions", body | settings))["choices"][0]
    except RuntimeError as error:
        print(f"  {question['id']}: {str(error)[:200]}", file=sys.stderr)
        return [], "error"
    calls = [call["function"] for call in choice["message"].get("tool_calls") or []]
    if not calls and (left := left_in_text(choice["message"]["content"])):
        return left, "in the text"
    return calls, choice["finish_reason"]


def fits(call: Json, question: Json) -> bool:
    schemas = {own["name"]: as_schema(own["parameters"]) for own in question["function"]}
    try:
        validator = jsonschema.Draft202012Validator(schemas[call["name"]])
        return bool(validator.is_valid(json.loads(call["arguments"])))
    except (KeyError, json.JSONDecodeError):
        return False


def validity(server: Server, count: int) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for seed, question in enumerate(questions(count)):
        calls, reason = ask(server, question, tool_choice="required", temperature=1, seed=seed)
        if reason in ("length", "error"):
            outcomes[reason] += 1
        else:
            is_valid = calls and all(fits(call, question) for call in calls)
            outcomes["valid" if is_valid else "invalid" if calls else "no call"] += 1
    return outcomes


def accuracy(server: Server, count: int) -> Counter[str]:
    # The checker reads one flag from a table of models, which imports every provider's SDK.
    flags: Any = defaultdict(lambda: SimpleNamespace(underscore_to_dot=False))
    table: Any = SimpleNamespace(MODEL_CONFIG_MAPPING=flags)
    sys.modules["bfcl_eval.constants.model_config"] = table
    checker = import_module("bfcl_eval.eval_checker.ast_eval.ast_checker")
    outcomes: Counter[str] = Counter()
    for question in questions(count):
        switch = {"enable_thinking": False}
        calls, reason = ask(server, question, temperature=0, chat_template_kwargs=switch)
        try:
            made = [{call["name"]: json.loads(call["arguments"])} for call in calls]
        except json.JSONDecodeError:
            made = []
        functions, answer, category = (question[key] for key in ("function", "answer", "category"))
        verdict = checker.ast_checker(
            functions, made, answer, checker.Language.PYTHON, category, ""
        )
        outcomes["left in the text"] += reason == "in the text"
        outcomes["right" if verdict["valid"] else "wrong" if made else "no call"] += 1
        print(f"  {question['id']}: {reason}, {verdict['error'] or made}"[:300], file=sys.stderr)
    return outcomes


def start_share(server: Logitbox) -> str:
    """All that the plugin takes up to the first token, against reading the prompt."""
    functions = {own["name"]: own for question in questions(60) for own in question["function"]}
    shares = []
    for is_strict in (False, True):
        listed = [as_schema(own) | {"strict": is_strict} for own in list(functions.values())[:50]]
        body = {"messages": [{"role": "user", "content": "Hi"}], "tools": listed, "max_tokens": 1}
        runs = [json.loads(server.post("/v1/generate", body)) for _ in range(6)]
        if not is_strict:
            prompt_ms, tokens = runs[0]["timings"]["prompt_ms"], runs[0]["usage"]["prompt_tokens"]
        start_ms = statistics.median(run["timings"]["plugins_ms"] for run in runs[1:])
        shares.append(f"{start_ms:.1f} ms, {start_ms / prompt_ms:.3%}")
    return f"{tokens} tokens in {prompt_ms:.0f} ms; start {shares[0]}; all strict {shares[1]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-server", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=["start", "validity", "accuracy"])
    parser.add_argument("--small", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--large", default="HuggingFaceTB/SmolLM3-3B")
    options = parser.parse_args()
    if "start" in (options.only or ["start"]):
        with Logitbox(pulled(options.small), THREADS, context=8192) as ours:
            print("start with 50 tools:", start_share(ours), flush=True)
    for work, model, count in [(validity, options.small, 200), (accuracy, options.large, 60)]:
        if options.only and work.__name__ not in options.only:
            continue
        file = pulled(model)
        for server in (Logitbox(file, THREADS), LlamaServer(options.llama_server, file, THREADS)):
            with server:
                began, outcomes = time.monotonic(), work(server, count)
            name, seconds = type(server).__name__, time.monotonic() - began
            print(f"{work.__name__}, {name}: {dict(outcomes)} in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
