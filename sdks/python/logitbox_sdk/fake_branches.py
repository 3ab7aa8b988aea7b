"""A search's branches on a test's model, with no other stages. A logit of BANNED is a ban."""

import math
from enum import Enum
from itertools import count
from types import SimpleNamespace

from . import host, vocab
from .fake_model import Model
from .plugin import BANNED, Sequence, softmax
from .search import Choice

Ending = Enum("Ending", ["END_TOKEN", "LENGTH"])


class FakeBranches:
    def __init__(self, model: Model, sequence: Sequence) -> None:
        self.model, self.sequence = model, sequence
        self.numbers = count(1)
        self.paths: dict[int, list[Choice]] = {0: []}
        self.allowed: dict[int, list[Choice]] = {}
        self.result: list[int] | None = None

    def fork(self, branch: int) -> int:
        copy = next(self.numbers)
        self.paths[copy] = list(self.paths[branch])
        if branch in self.allowed:
            self.allowed[copy] = self.allowed[branch]
        return copy

    def discard(self, branch: int) -> None:
        del self.paths[branch]
        self.allowed.pop(branch, None)

    def advance(self, branches: list[int]) -> None:
        for branch in (own for own in branches if not self.inspect(own).ending):
            logits = self.model.logits(self.sequence.prompt + self.tokens(branch), None)
            shares = enumerate(softmax(logits))
            self.allowed[branch] = [Choice(t, math.log(p), math.log(p)) for t, p in shares if p > 0]

    def choices(self, branch: int) -> list[Choice]:
        assert branch in self.allowed, "the branch is gone, or hasn't advanced"
        return self.allowed[branch]

    def best(self, branch: int, count: int) -> list[Choice]:
        return sorted(self.choices(branch), key=lambda own: -own.score)[:count]

    def draw(self, branch: int, number: float | None) -> Choice | None:
        left, choice = host.random() if number is None else number, None
        for choice in self.choices(branch):
            if (left := left - math.exp(choice.logprob)) < 0:
                break
        return choice

    def allowed_mass(self, branch: int) -> float:
        return 0.0 if self.choices(branch) else BANNED

    def may_end(self, branch: int) -> bool:
        return any(own.token in vocab.end_tokens() for own in self.choices(branch))

    def extend(self, branch: int, token: int) -> bool:
        found = [own for own in self.choices(branch) if own.token == token]
        assert found, f"token {token} isn't allowed"
        self.paths[branch] += found
        del self.allowed[branch]
        return True

    def cut(self, branch: int, length: int) -> None:
        state = self.inspect(branch)
        assert not state.ending and length <= state.length, f"it can't be cut to {length}"
        if length < state.length:
            del self.paths[branch][length:]
            self.allowed.pop(branch, None)

    def reseed(self, branch: int, sample: int) -> None:
        pass

    def inspect(self, branch: int) -> SimpleNamespace:
        path = self.paths[branch]
        ending = Ending.LENGTH if len(path) >= self.sequence.max_tokens else None
        if path and path[-1].token in vocab.end_tokens():
            ending = Ending.END_TOKEN
        total = sum(own.logprob for own in path)
        return SimpleNamespace(
            length=len(path), logprob=total, score=total, ending=ending, is_cut_short=False
        )

    def tokens(self, branch: int) -> list[int]:
        return [own.token for own in self.paths[branch]]

    def commit_shared(self) -> None:
        pass

    def commit(self, branch: int) -> None:
        self.result = self.tokens(branch)
        self.paths, self.allowed = {}, {}
