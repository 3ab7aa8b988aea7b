"""What the plugins that drive the model cost. Use scripts/bench-decoding."""

import argparse
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from .method import PEER, Setup
from .report import HEADER, Row, at_least, at_most
from .servers import Job, Json, LlamaServer, Logitbox, Server, check_peer, pulled
from .workloads import STORIES, chat, token_prompt

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct:Q4_K_M"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WIDTH = 2048
TOKENS = 24
STREAMS = [replace(story, tokens=TOKENS, cache=True) for story in STORIES]
DRAFTED = {
    "code": Job(chat("Write a Python class for a binary search tree.", "```python\n"), 96),
    "prose": replace(STORIES[0], tokens=96),
}


def using(job: Job, name: str, **params: object) -> Job:
    plugin: Json = {"name": name, "params": params}
    return replace(job, plugins=[plugin])


def milliseconds(server: Server, *jobs: Job) -> float:
    """For all of them at once."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        began = time.perf_counter()
        list(pool.map(server.run, jobs))
        return (time.perf_counter() - began) * 1000


def beside_plain_streams(setup: Setup) -> Iterator[Row]:
    greedy = replace(STREAMS[0], greedy=True)
    vector = [(-1.0) ** index for index in range(WIDTH)]
    with setup.ours() as server:
        for work, job, streams, bound in (
            ("`beam-search` of width 4", using(greedy, "beam-search", width=4), 4, 1.2),
            ("`guidance`", using(greedy, "guidance", negative_prompt=STREAMS[1].prompt), 2, 1.2),
            ("`steer`", using(greedy, "steer", layer=12, vector=vector), 1, 1.05),
        ):
            sides = (partial(milliseconds, server, *jobs) for jobs in ([job], STREAMS[:streams]))
            other = f"{streams} plain streams" if streams > 1 else "no plugin"
            yield Row(f"{work} (ms)", *setup.interleave(*sides), other, at_most(bound))


def forks(setup: Setup) -> Iterator[Row]:
    """Beam search forks four times at each step, and `best-of` has as many branches and doesn't."""
    job = Job(token_prompt(2000), TOKENS, greedy=True, cache=True)
    with setup.ours() as server:
        server.run(job)
        searches = (using(job, "beam-search", width=4), using(job, "best-of", n=4))
        beams, samples = setup.interleave(*(partial(milliseconds, server, own) for own in searches))
        passes = [milliseconds(server, job) / TOKENS for _ in beams]
    each = [(beam - sample) / TOKENS / 4 for beam, sample in zip(beams, samples, strict=True)]
    yield Row("A fork after 2,000 tokens (ms)", each, passes, "a pass", at_most(5), "%")


class DraftingLlamaServer(LlamaServer):
    def command(self) -> list[str | Path]:
        small = pulled(SMALL_MODEL)
        return [*super().command(), "--spec-type", "draft-simple", "--model-draft", small]


def drafts(setup: Setup) -> Iterator[Row]:
    def speed(server: Server, job: Job) -> float:
        return job.tokens / milliseconds(server, job) * 1000

    small = f"[[models]]\nname = 'small'\nsource = '{pulled(SMALL_MODEL)}'\n"
    peer = DraftingLlamaServer(setup.llama_server, setup.model, setup.threads)
    with setup.ours(small) as server, peer:
        for kind, job in DRAFTED.items():
            plain = replace(job, greedy=True, cache=True)
            drafted = partial(speed, server, using(plain, "draft-model", model="small"))
            pairs = setup.interleave(drafted, partial(speed, server, plain))
            yield Row(f"`draft-model`, {kind} (tokens/s)", *pairs, "no draft", at_least(0.95))
            pairs = setup.interleave(drafted, partial(speed, peer, plain))
            yield Row("The same", *pairs, f"{PEER} with that draft model")


def beside_another_build(setup: Setup, binary: Path) -> Iterator[Row]:
    other = Logitbox(setup.model, setup.threads)
    other.binary = binary
    with setup.ours() as server, other:
        for count in (1, 4):
            sides = (partial(milliseconds, own, *STREAMS[:count]) for own in (server, other))
            yield Row(f"Plain streams: {count} (ms)", *setup.interleave(*sides), "the other build")


SUITES = {suite.__name__: suite for suite in (beside_plain_streams, forks, drafts)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-decoding", description=__doc__)
    parser.add_argument("--llama-server", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="*", choices=SUITES, default=list(SUITES))
    parser.add_argument("--other", type=Path, help="another build, to compare plain streams with")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    setup = Setup(options.llama_server, pulled(MODEL), options.threads, options.rounds)
    print(f"llama-server has {check_peer(options.llama_server)}\n\n{HEADER}")
    suites = [SUITES[name](setup) for name in options.only]
    suites += [beside_another_build(setup, options.other)] if options.other else []
    for suite in suites:
        for row in suite:
            print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()
