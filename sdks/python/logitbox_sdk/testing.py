"""Runs a plugin natively, on a small vocabulary and with the `Model` that a test supplies.

Token `b` is the byte `b`, and END ends a generation.
"""

import sys
from dataclasses import dataclass, field
from json import loads
from typing import Any

from . import imports
from .driver import Driver
from .fake_branches import FakeBranches
from .fake_model import Declared, FakeLayers, FakeModel, Model, Tested
from .plugin import Plugin

__all__ = ["END", "SIZE", "FakeHost", "Harness", "Model"]

END = 256
SIZE = END + 1


@dataclass
class FakeHost:
    numbers: list[float] = field(default_factory=list)
    """What `host.random` gives next."""
    emitted: list[Any] = field(default_factory=list)

    def vocab_size(self) -> int:
        return SIZE

    def token_bytes(self, token: int) -> bytes:
        return b"<end>" if token == END else bytes([token])

    def is_control(self, token: int) -> bool:
        return token == END

    def end_tokens(self) -> list[int]:
        return [END]

    def tokenize(self, text: str) -> list[int]:
        return list(text.encode())

    def random(self) -> float:
        return self.numbers.pop(0)

    def emit(self, json: str) -> None:
        self.emitted.append(loads(json))

    def log(self, message: str) -> None:
        print(message, file=sys.stderr)


class Harness(Driver, Tested):
    """Runs `prepare` and `start`, and then makes the calls that the server would."""

    def __init__(
        self,
        kind: type[Plugin],
        params: dict[str, Any],
        prompt: list[int],
        *,
        model: Model | None = None,
        sample: int = 0,
        max_tokens: int = 256,
    ) -> None:
        self.model, self.sample, self.declared = model or Model(), sample, Declared()
        self.host = imports.current = FakeHost()
        imports.request = imports.companions = imports.steering = imports.prompt = FakeModel(self)
        imports.layers = FakeLayers(self)
        kind.prepare()
        super().__init__(kind, params, prompt, max_tokens)

    def search(self) -> list[int]:
        """Runs a search, and returns the tokens that it committed."""
        branches = imports.branches = FakeBranches(self.model, self.sequence)
        self.run()
        assert branches.result is not None, "the search committed no branch"
        return branches.result
