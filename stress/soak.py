"""Mixed traffic for a long time: nothing may crash, hang, change its output or leak."""

import argparse
import json
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random

from .server import KEYS, Target
from .traffic import CONVERSATIONS, FAULTS, STORY, SYSTEM, generating, output, well_behaved

CLIENTS = 6
# The cache holds two windows, so there is eviction and pre-emption throughout.
SETTINGS = """context = 512
cache_mb = 32
[[models]]
name = 'spare'
source = 'MODEL'
context = 256
keep_alive = '1s'
[plugins.limits]
start_ms = 30000
step_ms = 10000
[[policy]]
plugin = 'ban-phrases'
params = {phrases = ['young']}
[limits]
write_s = 1
"""
RELOADS = [
    SETTINGS + "queue = 100",
    SETTINGS + "not a setting",
]
RELOADS.append(
    SETTINGS + f"[[keys]]\nname = 'more'\nsha256 = '{'0' * 64}'\n[plugins.dry]\nlog_kb = 1"
)

# The allocator keeps some of what a busy moment took.
MEMORY_SLACK_MB = 50


@dataclass(frozen=True)
class Footprint:
    memory_mb: float
    threads: int
    handles: int


class Soak:
    def __init__(self, server: Target) -> None:
        self.server = server
        self.requests = well_behaved()
        self.alone = [output(self.ask(index)) for index in range(len(self.requests))]
        self.chats_alone = [self.chat(questions, KEYS[0]) for questions in CONVERSATIONS]

    def chat(self, questions: list[str], key: str) -> list[str]:
        messages = [SYSTEM]
        for question in questions:
            messages.append({"role": "user", "content": question})
            body = {"messages": messages, "seed": 1, "max_tokens": 6}
            status, reply = self.server.ask("/v1/generate", body, key)
            if status != 200:
                raise RuntimeError(f"{body} got {status}: {reply}")
            messages.append({"role": "assistant", "content": json.loads(reply)["text"]})
        return [message["content"] for message in messages]

    def converse(self, random: Random) -> None:
        index = random.randrange(len(CONVERSATIONS))
        found = self.chat(CONVERSATIONS[index], random.choice(KEYS))
        if found != self.chats_alone[index]:
            raise RuntimeError(f"a chat gave {found}, not {self.chats_alone[index]}")

    def ask(self, index: int, key: str = KEYS[0]) -> str:
        request = self.requests[index]
        status, reply = self.server.ask(request.path, request.body, key)
        if status != 200 or '"error"' in reply:
            raise RuntimeError(f"{request} got {status}: {reply}")
        return reply

    def behave(self, random: Random) -> None:
        index = random.randrange(len(self.requests))
        if (found := output(self.ask(index, random.choice(KEYS)))) != self.alone[index]:
            raise RuntimeError(f"{self.requests[index]} gave {found}, not {self.alone[index]}")

    def misbehave(self, random: Random) -> None:
        culprit = random.choice(FAULTS)
        plugins = [{"name": "min-tokens", "params": {"count": 9}}, culprit]
        request = random.choice(generating(plugins, seed=0))
        status, reply = self.server.ask(request.path, request.body)
        if status not in (200, 403, 422) or f"`{culprit['name']}`" not in reply:
            raise RuntimeError(f"{request} got {status}: {reply}")

    def cancel(self, random: Random) -> None:
        request = random.choice(self.requests)
        with self.server.open(request.path, request.body):
            time.sleep(random.random() / 5)

    def stall(self, random: Random) -> None:
        # Each step is larger than the socket's buffers.
        wide = STORY | {"stream": True, "limit": 49152, "max_tokens": 3}
        with self.server.open("/v1/inspect", wide):
            time.sleep(random.uniform(0.5, 3))

    def reload(self, random: Random) -> None:
        self.server.configure(random.choice(RELOADS))
        self.server.process.send_signal(signal.SIGHUP)

    def client(self, seed: int, until: float) -> Counter[str]:
        random, done = Random(seed), Counter[str]()
        # Only one client writes the config.
        reloads = 15 if seed % CLIENTS == 0 else 0
        weights = {self.behave: 58, self.misbehave: 20, self.cancel: 9, self.stall: 2}
        weights |= {self.converse: 10, self.reload: reloads}
        if reloads:
            self.server.configure(RELOADS[-1])
            self.server.process.send_signal(signal.SIGHUP)
        while time.monotonic() < until:
            (action,) = random.choices(list(weights), list(weights.values()))
            action(random)
            done[action.__name__] += 1
        return done

    def at_rest(self) -> Footprint:
        """Idle worker threads take 10 seconds to end."""
        # So that each rest finds the same plugins loaded, each of which holds a file.
        self.server.configure(RELOADS[0])
        self.server.process.send_signal(signal.SIGHUP)
        time.sleep(1)
        # The plugins of the config before the last reload go with the next use of any.
        self.server.ask("/v1/generate", STORY | {"max_tokens": 1, "plugins": [{"name": "xtc"}]})
        time.sleep(12)
        metrics = self.server.metrics()
        busy = ("running_sequences", "queued_sequences", "plugin_memory", "open_requests")
        # This request for the metrics is open.
        if sum(value for name, value in metrics.items() if name.startswith(busy)) != 1:
            raise RuntimeError(f"something hangs: {metrics}")
        if any('status="5' in name for name in metrics):
            raise RuntimeError(f"there was a 5xx: {metrics}")
        time.sleep(0.2)
        server = self.server
        return Footprint(server.memory_mb("RssAnon"), server.count("task"), server.count("fd"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=1200, help="of traffic")
    parser.add_argument("--periods", type=int, default=10, help="with a rest after each")
    options = parser.parse_args()

    with Target(SETTINGS) as server, ThreadPoolExecutor(CLIENTS) as pool:
        soak, done, rests = Soak(server), Counter[str](), []
        print("| Period | Memory (MB) | Threads | File handles |\n|---|---|---|---|")
        for period in range(options.periods):
            until = time.monotonic() + options.seconds / options.periods
            seeds = range(period * CLIENTS, (period + 1) * CLIENTS)
            done = sum(pool.map(soak.client, seeds, [until] * CLIENTS), done)
            rests.append(rest := soak.at_rest())
            print(
                f"| {period + 1} | {rest.memory_mb:.0f} | {rest.threads} | {rest.handles} |",
                flush=True,
            )
        reloads = {name: count for name, count in server.metrics().items() if "reloads" in name}
    print(dict(done), reloads)
    if not any("applied" in name for name in reloads):
        sys.exit("No reload was applied.")
    first = rests[0]
    for later in rests:
        has_grown = later.threads > first.threads or later.handles > first.handles
        if has_grown or later.memory_mb > first.memory_mb + MEMORY_SLACK_MB:
            sys.exit(f"It grew from {first} to {later}.")


main()
