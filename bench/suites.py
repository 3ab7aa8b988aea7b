"""Drafts, slow plugins, a busy machine and memory. Each suite yields rows."""

import json
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
from statistics import median

from .method import PEER, Setup
from .report import Row, at_least, at_most
from .servers import Job, Logitbox, Server
from .speed import together, tokens_per_second
from .workloads import COPY, INVOICE, STORIES, STORY, token_prompt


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


def growth(setup: Setup) -> Iterator[Row]:
    with setup.ours() as ours:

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
