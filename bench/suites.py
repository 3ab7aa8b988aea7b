"""What is measured. Each suite yields rows."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
from statistics import median

from .dialects import dialects
from .inside import distribution, python_loop, scoring, scoring_memory
from .method import PEER, Setup
from .plugin_costs import plugin_costs, samplers
from .report import Row, at_least, at_most
from .servers import Job, Logitbox, Run, Server
from .workloads import COPY, INVOICE, STORIES, STORY, token_prompt

INEXACT = "exact = false"
STOCK = "own_kernels = false"
COLD = Job(token_prompt(512), tokens=1)
FIRST_TOKEN = "First token of a 512-token prompt, {} (ms)"


def together(server: Server, jobs: list[Job]) -> list[Run]:
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(server.run, jobs))


def tokens_per_second(jobs: list[Job], server: Server) -> float:
    """From the first token to the last, which leaves the first stream's prompt out."""
    runs = together(server, jobs)
    span = max(run.arrivals[-1] for run in runs) - min(run.arrivals[0] for run in runs)
    return sum(run.tokens - 1 for run in runs) / span


def first_token_ms(job: Job, server: Server) -> float:
    return server.run(job).first_token_ms()


def streams(tokens: int) -> dict[str, list[Job]]:
    stories = [replace(job, tokens=tokens) for job in STORIES]
    return {"1 stream": stories[:1], "4 streams": stories}


def generation(setup: Setup) -> Iterator[Row]:
    with setup.ours() as ours, setup.peer() as peer:
        for work, jobs in streams(48).items():
            pairs = setup.compare(partial(tokens_per_second, jobs), ours, peer)
            yield Row(f"Tokens/s, {work}", *pairs, PEER, at_least(1.05))


def kernels(setup: Setup) -> Iterator[Row]:
    deep = {"1 stream after 1,000 tokens": [Job(token_prompt(1000), tokens=32, cache=True)]}
    with setup.ours() as ours, setup.ours(STOCK) as stock:
        for work, jobs in (streams(48) | deep).items():
            pairs = setup.compare(partial(tokens_per_second, jobs), ours, stock)
            yield Row(f"Tokens/s, {work}", *pairs, f"`{STOCK}`")
        pairs = setup.compare(partial(first_token_ms, COLD), ours, stock)
        yield Row(FIRST_TOKEN.format("cold"), *pairs, f"`{STOCK}`", higher_is_better=False)


def exact_mode(setup: Setup) -> Iterator[Row]:
    with setup.ours() as ours, setup.ours(INEXACT) as inexact:
        for work, jobs in streams(16).items():
            pairs = setup.finer().compare(partial(tokens_per_second, jobs), ours, inexact)
            yield Row(f"Tokens/s, {work}", *pairs, f"`{INEXACT}`", at_least(0.95))


def prompts(setup: Setup) -> Iterator[Row]:
    with setup.ours() as ours, setup.ours(INEXACT) as inexact, setup.peer() as peer:
        for work, job, server, target in (
            ("cached", replace(COLD, cache=True), ours, at_most(1)),
            ("cold, exact off", COLD, inexact, at_most(1)),
            ("cold", COLD, ours, None),
        ):
            pairs = setup.compare(partial(first_token_ms, job), server, peer)
            yield Row(FIRST_TOKEN.format(work), *pairs, PEER, target, higher_is_better=False)


def drafts(setup: Setup) -> Iterator[Row]:
    def json_bytes_per_second(server: Server) -> float:
        run = server.run(INVOICE)
        json.loads(run.text)
        return len("".join(run.text.split()).encode()) / (run.arrivals[-1] - run.sent)

    with setup.ours() as ours, setup.peer() as peer:
        pairs = setup.compare(json_bytes_per_second, ours, peer)
        yield Row(
            "Invoice extraction, prompt included (bytes of JSON/s)", *pairs, PEER, at_least(1.5)
        )

        def speed(job: Job) -> float:
            run = ours.run(replace(job, cache=True))
            return run.tokens / (run.arrivals[-1] - run.sent)

        story = replace(STORY, tokens=64)
        for work, job, bound, rounds in (
            ("copying", COPY, 2, setup),
            ("a new story", story, 0.97, setup.finer()),
        ):
            looking = replace(job, plugins=[{"name": "prompt-lookup"}])
            if ours.run(looking).text != ours.run(job).text:
                raise RuntimeError("prompt-lookup changed the output")
            pairs = rounds.interleave(partial(speed, looking), partial(speed, job))
            yield Row(f"`prompt-lookup`, {work} (tokens/s)", *pairs, "without it", at_least(bound))


def slow_plugin(setup: Setup) -> Iterator[Row]:
    def computing(rounds: int, tokens: int) -> Job:
        plugin = {"name": "rogue", "params": {"fault": "compute", "rounds": rounds}}
        return replace(STORIES[3], tokens=tokens, plugins=[plugin])

    with replace(setup, threads=1).ours() as ours:
        trial = 100_000_000
        trial_ms = ours.run(computing(trial, 2)).last_event["timings"]["plugins_ms"] / 2
        three = [replace(job, tokens=32) for job in STORIES[:3]]

        def gap_ms(beside: list[Job]) -> float:
            # Started second, so that its slot lies between the others'.
            runs = together(ours, [three[0], *beside, *three[1:]])
            quick = [runs[0], *runs[-2:]]
            return median(b - a for run in quick for a, b in pairwise(run.arrivals)) * 1000

        # Enough slow steps to last as long as the streams do.
        steps = int(gap_ms([]) * 32 * 2 / 200) + 2
        slow = computing(int(trial * 200 / trial_ms), steps)
        pairs = setup.interleave(partial(gap_ms, [slow]), partial(gap_ms, []))
        work = "Gap between tokens beside a 200 ms plugin, 1 thread (ms)"
        yield Row(work, *pairs, "without it", at_most(2))

        def mean_gap_ms(fills: bool) -> float:
            plugin = {"name": "rogue", "params": {"fault": "fill-memory"}}
            with ThreadPoolExecutor(1) as pool:
                stream = pool.submit(ours.run, STORY)
                while fills and not stream.done():
                    ours.run(Job("a", tokens=1, plugins=[plugin]))
            return stream.result().generating() / (STORY.tokens - 1) * 1000

        pairs = setup.interleave(partial(mean_gap_ms, True), partial(mean_gap_ms, False))
        work = "Mean gap beside plugins that fill 240 MB at once, 1 thread (ms)"
        yield Row(work, *pairs, "without them")


def busy_machine(setup: Setup) -> Iterator[Row]:
    speed = partial(tokens_per_second, [replace(STORY, tokens=128)])
    fixed_threads = f"`threads = {setup.threads}`"
    with Logitbox(setup.model, None) as ours, setup.ours() as fixed, setup.peer() as peer:
        pairs = setup.finer().compare(speed, ours, fixed)
        yield Row("Tokens/s, default threads", *pairs, fixed_threads)
        with subprocess.Popen(["yes"], stdout=subprocess.DEVNULL) as busy:
            try:
                for other, name in ((fixed, fixed_threads), (peer, PEER)):
                    pairs = setup.compare(speed, ours, other)
                    yield Row("The same beside a busy process", *pairs, name)
            finally:
                busy.kill()


def memory(setup: Setup) -> Iterator[Row]:
    def peak_mb(server: Server) -> float:
        together(server, [STORY, INVOICE, *[Job(token_prompt(1200), tokens=8, cache=True)] * 2])
        return server.memory_mb("VmHWM")

    with setup.ours() as ours, setup.peer() as peer:
        yield Row("Peak memory (MB)", [peak_mb(ours)], [peak_mb(peer)], PEER, at_most(100), "MB")

        def resident_after(requests: int) -> float:
            for index in range(0, requests, 4):
                # A shared prefix to copy, and a repeat to draft from.
                plain = Job([*token_prompt(8) * 2, 300 + index % 400], tokens=2, cache=True)
                banning = [{"name": "ban-phrases", "params": {"phrases": [f"a{index}"]}}]
                lookup = replace(
                    plain, prompt=token_prompt(8) * 2, plugins=[{"name": "prompt-lookup"}]
                )
                constrained = replace(plain, schema=INVOICE.schema)
                together(ours, [plain, replace(plain, plugins=banning), lookup, constrained])
            return ours.memory_mb("VmRSS")

        before = resident_after(500)
        work = "Memory after 5,000 more requests (MB)"
        yield Row(work, [resident_after(5000)], [before], "after 500", at_most(5), "MB")


def start_up(setup: Setup) -> Iterator[Row]:
    def seconds(make: Callable[[], Server]) -> float:
        began = time.perf_counter()
        with make() as server:
            return server.run(replace(INVOICE, tokens=1)).arrivals[0] - began

    pairs = setup.interleave(partial(seconds, setup.ours), partial(seconds, setup.peer))
    yield Row("Start to first token, with `json` (s)", *pairs, PEER, at_most(0.3), "s")


SUITES: dict[str, Callable[[Setup], Iterator[Row]]] = {
    suite.__name__.replace("_", "-"): suite
    for suite in (
        generation,
        prompts,
        kernels,
        exact_mode,
        plugin_costs,
        samplers,
        drafts,
        dialects,
        slow_plugin,
        busy_machine,
        memory,
        start_up,
        scoring,
        distribution,
        python_loop,
        scoring_memory,
    )
}
