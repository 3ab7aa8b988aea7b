"""What every suite gets: the two servers, and a way to measure two sides fairly."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .servers import LlamaServer, Logitbox, Server

PEER = "llama-server"
Pairs = tuple[list[float], list[float]]


@dataclass(frozen=True)
class Setup:
    llama_server: Path
    model: Path
    threads: int
    rounds: int
    ollama: Path = Path("ollama")
    portable: Path | None = None
    # Idle threads spin for a moment after a pass, and would slow the other side.
    pause: float = 0.2

    def finer(self) -> "Setup":
        """For sides that differ by less than the machine's noise."""
        return replace(self, rounds=5 * self.rounds)

    def ours(self, settings: str = "") -> Logitbox:
        return Logitbox(self.model, self.threads, settings)

    def peer(self) -> LlamaServer:
        return LlamaServer(self.llama_server, self.model, self.threads)

    def interleave(self, first: Callable[[], float], second: Callable[[], float]) -> Pairs:
        """Warms both up, then measures them in turns, changing who goes first."""
        results: Pairs = ([], [])
        for index in range(self.rounds + 1):
            for side in (index % 2, 1 - index % 2):
                time.sleep(self.pause)
                results[side].append((first, second)[side]())
        return results[0][1:], results[1][1:]

    def compare(self, measure: Callable[[Server], float], one: Server, other: Server) -> Pairs:
        return self.interleave(partial(measure, one), partial(measure, other))
