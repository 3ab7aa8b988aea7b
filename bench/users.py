"""Many chats on one server, beside llama-server on its default settings. Use scripts/bench-users."""

import argparse
import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from os.path import commonprefix
from pathlib import Path
from random import Random

from .method import PEER, Setup
from .report import HEADER, Row, at_least, at_most
from .servers import SLOTS, Job, LlamaServer, Logitbox, Run, Server, check_peer, pulled

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CHATS, TURNS = 30, 5
SYSTEM_TOKENS, QUESTION_TOKENS, REPLY_TOKENS = 300, 30, 12
LONG_PROMPT_TOKENS = 2000


class DefaultLlamaServer(LlamaServer):
    """With its shared KV cache, and its second cache for idle conversations."""

    def command(self) -> list[str | Path]:
        return [*self.arguments, "--host", "127.0.0.1", "--port", str(self.port)]


def ours(setup: Setup) -> Logitbox:
    return Logitbox(setup.model, setup.threads, context=None)


def text(random: Random, tokens: int) -> list[int]:
    return [random.randrange(300, 40_000) for _ in range(tokens)]


def evaluated(run: Run) -> int:
    usage = run.last_event.get("usage")
    count = usage and usage["prompt_tokens"] - usage["cached_tokens"]
    return int(count or run.last_event["timings"]["prompt_n"])


@dataclass
class Chats:
    """Every chat has its turn before any has its next, with as many at once as there are slots."""

    server: Server
    prompt_tokens: int = 0
    least: int = 0
    seconds: float = 0
    histories: list[list[int]] = field(default_factory=list)

    def run(self, turns: int) -> "Chats":
        random, began = Random(0), time.perf_counter()
        self.histories = [text(random, SYSTEM_TOKENS)] * CHATS
        known: list[list[int]] = [[]]
        for _ in range(turns):
            prompts = [history + text(random, QUESTION_TOKENS) for history in self.histories]
            with ThreadPoolExecutor(SLOTS) as pool:
                runs = list(pool.map(self.reply, prompts))
            self.histories = [prompt + run.ids for prompt, run in zip(prompts, runs, strict=True)]
            self.prompt_tokens += sum(map(evaluated, runs))
            for prompt, history in zip(prompts, self.histories, strict=True):
                self.least += len(prompt) - max(len(commonprefix([prompt, k])) for k in known)
                # The last token of a reply is drawn, and never evaluated.
                known.append(history[:-1])
        self.seconds = time.perf_counter() - began
        return self

    def reply(self, prompt: list[int]) -> Run:
        return self.server.run(Job(prompt, REPLY_TOKENS, greedy=True, cache=True))


def many_chats(setup: Setup) -> Iterator[Row]:
    sides: tuple[list[Chats], list[Chats]] = ([], [])
    for index in range(setup.rounds):
        for side in (index % 2, 1 - index % 2):
            peer = DefaultLlamaServer(setup.llama_server, setup.model, setup.threads)
            with (ours(setup), peer)[side] as server:
                sides[side].append(Chats(server).run(TURNS))
    work = f"{CHATS} chats of {TURNS} turns"
    least = [float(chats.least) for chats in sides[0]]
    tokens, peers_tokens = ([float(chats.prompt_tokens) for chats in side] for side in sides)
    yield Row(f"{work}: prompt tokens evaluated", tokens, least, "the least", at_most(1.05))
    yield Row("The same", tokens, peers_tokens, PEER)
    seconds, peers_seconds = ([chats.seconds for chats in side] for side in sides)
    yield Row(f"{work}: time for all (s)", seconds, peers_seconds, PEER, at_most(1))


def behind_a_long_prompt(setup: Setup) -> Iterator[Row]:
    """Short requests come at a random time during each long prompt."""
    peer = DefaultLlamaServer(setup.llama_server, setup.model, setup.threads)
    waits: list[list[float]] = []
    for server in (ours(setup), peer):
        random, shares = Random(0), []
        with server, ThreadPoolExecutor(1) as pool:
            alone = server.run(Job(text(random, LONG_PROMPT_TOKENS), 1)).first_token_ms()
            for _ in range(setup.rounds):
                long = pool.submit(server.run, Job(text(random, LONG_PROMPT_TOKENS), 1))
                time.sleep(random.uniform(0.01, 0.9) * alone / 1000)
                shares.append(100 * server.run(Job(text(random, 3), 1)).first_token_ms() / alone)
                long.result()
        waits.append(shares)
    work = (
        f"A short request's first token, in % of the {LONG_PROMPT_TOKENS:,}-token prompt before it"
    )
    yield Row(work, waits[0], waits[1], PEER)


def beside_cached_chats(setup: Setup) -> Iterator[Row]:
    def speed(server: Server) -> float:
        run = server.run(Job(text(Random(1), 20), 64))
        return (run.tokens - 1) / run.generating()

    with ours(setup) as full, ours(setup) as empty:
        Chats(full).run(turns=2)
        pairs = setup.finer().compare(speed, full, empty)
    yield Row(f"A stream beside {CHATS} cached chats (tokens/s)", *pairs, "none", at_least(0.9))


def at_rest(setup: Setup) -> Iterator[Row]:
    with ours(setup) as server:
        server.run(Job(text(Random(0), 3), 1))
        models = server.connect()
        models.request("GET", "/v1/models")
        window = json.load(models.getresponse())["data"][0]["meta"]["n_ctx"]
        memory, weights = server.memory_mb("VmRSS"), setup.model.stat().st_size / 2**20
    work = f"Memory at rest, with a window of {window:,} (MB)"
    yield Row(work, [memory], [weights], "the weights", at_most(100), "MB")


SUITES = {f.__name__: f for f in (many_chats, behind_a_long_prompt, beside_cached_chats, at_rest)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-users", description=__doc__)
    parser.add_argument("--llama-server", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    model = pulled(MODEL)
    setup = Setup(options.llama_server, model, options.threads, options.rounds)
    print(f"llama-server has {check_peer(options.llama_server)}\n\n{HEADER}")
    for name in options.only:
        for row in SUITES[name](setup):
            print(row.markdown(), flush=True)


if __name__ == "__main__":
    main()
