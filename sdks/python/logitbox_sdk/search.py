"""A search chooses a generation's tokens by trying several ways at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from . import imports
from .plugin import Plugin, Sequence


@dataclass
class Choice:
    """A token that a branch may take."""

    token: int
    logprob: float
    """In the model's raw distribution."""
    score: float
    """`logprob`, as biases, penalties and plugins moved it. Bans and temperature don't."""


@dataclass
class BranchState:
    length: int
    """Its generated tokens, an end token too. `logprob` and `score` are the sums over them."""
    logprob: float
    score: float
    ending: str | None
    """Why it can't go on: end_token, length, stop_string or plugin."""
    is_cut_short: bool
    """Whether the length limit ended it where a stage allowed no end, as inside a JSON value."""


class Branch:
    """One way in which the generation could go on. It holds memory until it is discarded.

    It has its own copy of the request's stages, and can take only the tokens that those allow.
    """

    _live: ClassVar[set[int]] = set()

    def __init__(self, number: int) -> None:
        # Branch 0 begins a search, and one process can test many.
        Branch._live = {number, *Branch._live} if number else {0}
        self._number = number

    @staticmethod
    def advance(branches: Iterable["Branch"]) -> None:
        """Has the model evaluate these in one pass, but for those that have ended or advanced."""
        imports.branches.advance([branch._number for branch in branches])

    @staticmethod
    def keep_only(branches: Iterable["Branch"]) -> None:
        """Discards all others."""
        kept = {branch._number for branch in branches}
        for number in Branch._live - kept:
            imports.branches.discard(number)
        Branch._live &= kept

    @staticmethod
    def commit_shared() -> None:
        """Sends the client the tokens that all branches begin with, as far as no stage holds them."""
        imports.branches.commit_shared()

    def fork(self) -> "Branch":
        """A copy, with the same random streams. It has advanced if this one has."""
        return Branch(imports.branches.fork(self._number))

    def discard(self) -> None:
        imports.branches.discard(self._number)
        Branch._live.discard(self._number)

    def best(self, count: int) -> list[Choice]:
        """After `advance`: the allowed tokens with the highest scores, the best first."""
        best = imports.branches.best(self._number, count)
        return [Choice(own.token, own.logprob, own.score) for own in best]

    def draw(self, number: float | None = None) -> Choice | None:
        """After `advance`: what the request would draw, or `None` if the stages allow no token.

        A `number` in [0, 1) takes the place of the branch's own random stream.
        """
        own = imports.branches.draw(self._number, None if number is None else float(number))
        return Choice(own.token, own.logprob, own.score) if own else None

    def allowed_mass(self) -> float:
        """After `advance`: the log of the raw probability allowed before the native cuts."""
        return imports.branches.allowed_mass(self._number)

    def may_end(self) -> bool:
        """After `advance`: whether an end token is allowed, as it isn't inside a JSON value."""
        return imports.branches.may_end(self._number)

    def extend(self, token: int) -> bool:
        """After `advance`: adds an allowed token. False if a stage took it back, and maybe more."""
        return imports.branches.extend(self._number, token)

    def cut(self, length: int) -> None:
        """Keeps only its first `length` tokens. It must not have ended."""
        imports.branches.cut(self._number, length)

    def reseed(self, sample: int) -> None:
        """Gives it the random streams with which the request's sample of this number begins."""
        imports.branches.reseed(self._number, sample)

    @property
    def state(self) -> BranchState:
        own = imports.branches.inspect(self._number)
        ending = None if own.ending is None else own.ending.name.lower()
        return BranchState(own.length, own.logprob, own.score, ending, own.is_cut_short)

    @property
    def has_ended(self) -> bool:
        return self.state.ending is not None

    @property
    def tokens(self) -> list[int]:
        """Its generated tokens."""
        return imports.branches.tokens(self._number)

    def commit(self) -> None:
        """Makes it the result, and discards all. One that hasn't ended is stopped."""
        imports.branches.commit(self._number)
        Branch._live.clear()


class Search(Plugin):
    """A search is no stage: of a `Plugin`'s calls it gets only `prepare` and `start`."""

    def search(self, sequence: Sequence, root: Branch) -> None:
        """`root` has no tokens yet. It must `commit` one branch before it returns."""
        raise NotImplementedError("a search must have `search`")
