"""Prompts and streams on the files that people download, beside other servers."""

import json
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from .method import PEER, Setup
from .ollama import Ollama
from .report import Row
from .servers import Job, LlamaServer, Run, Server
from .workloads import PASSAGE, STORIES, token_prompt

STOCK = "own_kernels = false"
STREAM_TOKENS = 32
Measure = Callable[[Server], float]


def together(server: Server, jobs: list[Job]) -> list[Run]:
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(server.run, jobs))


def tokens_per_second(jobs: list[Job], server: Server) -> float:
    """From the moment that all have begun, which leaves the prompts out."""
    runs = together(server, jobs)
    begun = max(run.arrivals[0] for run in runs)
    # An event can have several tokens.
    later = (
        run.tokens * sum(at > begun for at in run.arrivals) / len(run.arrivals) for run in runs
    )
    return sum(later) / (max(run.arrivals[-1] for run in runs) - begun)


def prompt_speed(tokens: int, server: Server) -> float:
    return 1000 * tokens / server.run(Job(token_prompt(tokens), tokens=1)).first_token_ms()


def streams(count: int) -> Measure:
    jobs = [replace(job, tokens=STREAM_TOKENS, cache=True) for job in STORIES[:count]]
    return partial(tokens_per_second, jobs)


USUAL: dict[str, Measure] = {
    "A prompt of 256 tokens": partial(prompt_speed, 256),
    "1 stream": streams(1),
    "4 streams": streams(4),
}


def rows(setup: Setup, works: dict[str, Measure], other: Server, name: str) -> Iterator[Row]:
    with setup.ours() as ours, other:
        for work, measure in works.items():
            yield Row(f"{work} (tokens/s)", *setup.compare(measure, ours, other), name)
        if isinstance(other, LlamaServer):
            peaks = ([server.memory_mb("VmHWM")] for server in (ours, other))
            yield Row("Peak memory (MB)", next(peaks), next(peaks), name, comparison="MB")


def speed(setup: Setup) -> Iterator[Row]:
    yield from rows(setup, USUAL, setup.peer(), PEER)


def long_context(setup: Setup) -> Iterator[Row]:
    """Each prompt takes a minute, so the first has no round to warm up."""
    deep = [Job(token_prompt(4000), tokens=STREAM_TOKENS, cache=True)]
    with setup.ours() as ours, setup.peer() as peer:
        speeds = ([prompt_speed(2048, server)] for server in (ours, peer))
        yield Row("A prompt of 2,048 tokens (tokens/s)", next(speeds), next(speeds), PEER)
        pairs = setup.compare(partial(tokens_per_second, deep), ours, peer)
        yield Row("1 stream after 4,000 tokens (tokens/s)", *pairs, PEER)


def beside_ollama(setup: Setup) -> Iterator[Row]:
    """It takes no token ids and always uses its cache, so each prompt is a text that begins anew."""

    def text_speed(server: Server) -> float:
        run = server.run(Job(f"{time.monotonic_ns() % 9999:04} {PASSAGE * 2}", 1))
        count = run.last_event.get("prompt_eval_count") or run.last_event["usage"]["prompt_tokens"]
        return float(1000 * count / run.first_token_ms())

    works = USUAL | {"A prompt of 256 tokens": text_speed}
    yield from rows(setup, works, Ollama(setup.ollama, setup.model, setup.threads), "Ollama")


def start_up(setup: Setup) -> Iterator[Row]:
    def seconds(make: Callable[[], Server]) -> float:
        began = time.perf_counter()
        with make() as server:
            return server.run(Job(token_prompt(3), tokens=1)).arrivals[0] - began

    pairs = setup.interleave(partial(seconds, setup.ours), partial(seconds, setup.peer))
    yield Row("Start to first token (s)", *pairs, PEER, comparison="s")


def perplexity(setup: Setup) -> Iterator[Row]:
    def of(settings: str) -> list[float]:
        text = Path("docs/architecture.md").read_text(encoding="utf-8")[:6000]
        with setup.ours(settings) as server:
            reply = server.post("/v1/score", {"prompt": "A manual.\n", "continuation": text})
        tokens = json.loads(reply)["tokens"]
        return [math.exp(-sum(token["logprob"] for token in tokens) / len(tokens))]

    yield Row(
        "Perplexity of a page of this manual", of(""), of(STOCK), f"`{STOCK}`", comparison="more"
    )


def beside_inexact(setup: Setup) -> Iterator[Row]:
    yield from rows(setup, USUAL, setup.ours("exact = false"), "`exact = false`")


def portable(setup: Setup) -> Iterator[Row]:
    """Only if a portable build was named."""
    if setup.portable:
        other = setup.ours()
        other.binary = setup.portable
        yield from rows(setup, USUAL, other, "the portable build")
