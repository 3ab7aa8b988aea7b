"""What plugins add to a token's time."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import replace

from .method import Setup
from .report import Row, at_most
from .servers import LOGITBOX, Job, Json, Logitbox
from .workloads import INVOICE, STORY

SAMPLERS: dict[str, Json] = {
    "adaptive-p": {},
    "ban-phrases": {"phrases": ["once upon", "suddenly"]},
    "dry": {},
    "dynamic-temperature": {},
    "grammar": {"regex": "[A-Za-z0-9 ,.]+"},
    "mirostat": {},
    "no-repeat-ngram": {},
    "thinking-budget": {"tokens": 100},
    "top-n-sigma": {},
    "typical": {},
    "watermark": {"key": "secret"},
    "xtc": {"probability": 1},
}


def share_of_a_token(
    setup: Setup, server: Logitbox, work: str, job: Job, bound: float | None = None
) -> Row:
    runs = [server.run(job) for _ in range(setup.rounds + 1)][1:]
    plugin = [run.last_event["timings"]["plugins_ms"] / run.tokens * 1e3 for run in runs]
    token = [run.generating() / (run.tokens - 1) * 1e6 for run in runs]
    target = at_most(bound) if bound and "360M" in str(setup.model) else None
    return Row(f"{work} (µs a token)", plugin, token, "a whole token", target, "%")


def plugin_costs(setup: Setup) -> Iterator[Row]:
    few = replace(STORY, plugins=[{"name": "min-tokens", "params": {"count": 1000}}])
    every = replace(STORY, plugins=[{"name": "rescale"}])
    mapped = replace(STORY, plugins=[{"name": "rescale", "params": {"map": True}}])
    with setup.ours() as ours:
        for work, job, bound in (
            ("A plugin that changes a few logits", few, 0.5),
            ("A plugin that rewrites every logit", every, None),
            ("The same with the kit's `map`", mapped, None),
            ("`json`, without drafts", replace(INVOICE, draft=False), 2),
        ):
            yield share_of_a_token(setup, ours, work, job, bound)


def samplers(setup: Setup) -> Iterator[Row]:
    """Each gets the whole vocabulary, which is the dearest case."""
    if "135M" not in str(setup.model):
        return
    with setup.ours() as ours:
        for name, params in SAMPLERS.items():
            job = replace(STORY, cache=True, plugins=[{"name": name, "params": params}])
            yield share_of_a_token(setup, ours, f"`{name}`", job)

    command = [str(LOGITBOX.with_name("logitbox-bench")), str(setup.model), "samplers"]
    rounds = [json.loads(subprocess.check_output(command)) for _ in range(setup.rounds)]
    for name in rounds[0]:
        sandboxed, native = ([times[name][side] for times in rounds] for side in (0, 1))
        yield Row(f"`{name}`, alone (µs a step)", sandboxed, native, "llama.cpp's own")
