"""The suites for the routes that look inside the model."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from logitbox import Client, Floats

from .method import PEER, Setup
from .report import Row, at_least, at_most
from .servers import END_TOKENS
from .workloads import PASSAGE, STORY, token_prompt


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def scoring(setup: Setup) -> Iterator[Row]:
    with setup.ours() as ours, setup.peer() as peer:
        client = Client(ours.url)
        tokens = client.tokenize(PASSAGE)
        context, continuation = tokens[:16], tokens[16:116]
        passes: list[float] = []

        def in_one_request() -> None:
            score = client.score(context, continuation=continuation)
            if len(score.tokens) != 100:
                raise RuntimeError("expected 100 tokens")
            passes.append(score.timings["prompt_ms"] + score.timings["generate_ms"])

        def token_by_token(cache: bool) -> None:
            # A large bias makes it take each token, and it reports the logprob from before that.
            for index, token in enumerate(continuation):
                body = {"prompt": context + continuation[:index], "cache_prompt": cache}
                forcing = {"n_predict": 1, "n_probs": 5, "logit_bias": [[token, 1000]]}
                reply = json.loads(peer.post("/completion", body | forcing))
                if reply["completion_probabilities"][0]["id"] != token:
                    raise RuntimeError("llama-server scored another token")

        timed = partial(milliseconds, in_one_request)
        for state, rounds, target in (
            ("on", setup, at_most(0.333)),
            ("off", replace(setup, rounds=1), None),
        ):
            theirs = partial(milliseconds, partial(token_by_token, state == "on"))
            work = f"Scoring 100 tokens, its prompt cache {state} (ms)"
            yield Row(work, *rounds.interleave(timed, theirs), PEER, target, higher_is_better=False)

        whole = [timed() for _ in range(setup.finer().rounds)]
        other = "the forward passes in it"
        yield Row("Scoring 100 tokens (ms)", whole, passes[-len(whole) :], other, at_most(1.15))


def distribution(setup: Setup) -> Iterator[Row]:
    prompt = token_prompt(64)
    with setup.ours() as ours, setup.peer() as peer:
        client = Client(ours.url)
        size = len(client.logits(prompt))
        # Its JSON is received and not parsed.
        body = {"prompt": prompt, "n_predict": 1, "n_probs": size, "cache_prompt": True}
        pairs = setup.interleave(
            partial(milliseconds, partial(client.logits, prompt)),
            partial(milliseconds, partial(peer.post, "/completion", body)),
        )
        work = "The whole distribution, cached prompt (ms)"
        yield Row(work, *pairs, PEER, at_most(0.1), higher_is_better=False)


def python_loop(setup: Setup) -> Iterator[Row]:
    job = replace(STORY, tokens=64, cache=True)

    def sampler(logits: Floats) -> Floats:
        logits[END_TOKENS] = -np.inf
        logits[logits < logits.max() + np.log(0.05)] = -np.inf
        return logits / 0.8

    with setup.ours() as ours:
        client = Client(ours.url)

        def in_python() -> float:
            began = time.perf_counter()
            tokens = list(client.sample(sampler, job.prompt, max_tokens=job.tokens, seed=1))
            return len(tokens) / (time.perf_counter() - began)

        def on_the_server() -> float:
            run = ours.run(job)
            return run.tokens / (run.arrivals[-1] - run.sent)

        pairs = setup.finer().interleave(in_python, on_the_server)
        yield Row("A sampler in Python (tokens/s)", *pairs, "on the server", at_least(0.8))


def scoring_memory(setup: Setup) -> Iterator[Row]:
    def extra_mb(length: int) -> float:
        with setup.ours() as ours:
            client = Client(ours.url)
            client.score([300], continuation=[301])
            # This sets the peak back to the present size.
            Path(f"/proc/{ours.process.pid}/clear_refs").write_text("5")
            before = ours.memory_mb("VmRSS")
            client.score([300], continuation=token_prompt(length))
            return ours.memory_mb("VmHWM") - before

    work = "Extra memory to score 4,000 tokens (MB)"
    yield Row(work, [extra_mb(4000)], [extra_mb(400)], "for 400", at_most(2))
