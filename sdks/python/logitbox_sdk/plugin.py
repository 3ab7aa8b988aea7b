import codecs
import math
from dataclasses import dataclass
from itertools import accumulate

from . import vocab

BANNED = -math.inf
"""The logit of a banned token. The host never lifts a ban, whatever a plugin writes."""


class PluginError(Exception):
    """Ends the request with this message. From `start` it is the client's 400."""


@dataclass
class Sequence:
    """The tokens so far. The kit keeps it up to date, through rewinds too."""

    prompt: list[int]
    generated: list[int]
    max_tokens: int

    def __post_init__(self) -> None:
        self._texts: dict[int, bytes] = {}

    @property
    def tokens(self) -> list[int]:
        return self.prompt + self.generated

    def _pieces(self) -> list[bytes]:
        self._texts |= {new: vocab.text(new) for new in set(self.generated) - self._texts.keys()}
        return [self._texts[token] for token in self.generated]

    @property
    def bytes(self) -> bytes:
        """The generated text. It can end inside a character."""
        return b"".join(self._pieces())

    @property
    def text(self) -> str:
        """The same, without an incomplete last character. A byte that is part of none becomes `?`."""
        escaped, _ = codecs.utf_8_decode(self.bytes, "surrogateescape", False)
        return escaped.encode(errors="replace").decode()

    def byte_at(self, index: int) -> int:
        """The byte at which this index of `text` begins."""
        return len(self.text[:index].encode())

    def tokens_from(self, byte: int) -> int:
        """How many of the newest tokens cover the text from this byte on."""
        return sum(end > byte for end in accumulate(map(len, self._pieces())))

    def hold_from(self, byte: int) -> "Hold":
        """Keeps the text from this byte on from the client, for `rewind_to`."""
        return Hold(self.tokens_from(byte))

    def rewind_to(self, byte: int) -> "Rewind":
        """Takes back the token with this byte, and all after it. Earlier ones must have been held."""
        return Rewind(max(self.tokens_from(byte), 1))


@dataclass
class Hold:
    """Go on, but keep this many of the newest tokens from the client, for a rewind."""

    count: int


@dataclass
class Rewind:
    """Take back this many: the token just accepted, and at most those held before it."""

    count: int


@dataclass
class Stop:
    """End the generation after this token."""


Verdict = Hold | Rewind | Stop | None


class Plugin:
    """A sampler. Make yours a dataclass, whose fields are the params, with a docstring.

    `Annotated[float, "What it is.", {"minimum": 0}]` describes a param and adds to its schema.
    A field with `init=False` is state. One object serves one sequence.
    """

    @classmethod
    def prepare(cls) -> None:
        """Runs once per model. Every sequence begins with the globals that this filled."""

    def start(self, sequence: Sequence) -> None:
        """Checks the params."""

    def draft(self, sequence: Sequence) -> list[int]:
        """A guess at the next tokens. It may be skipped, so it must change nothing."""
        return []

    def step(self, sequence: Sequence, logits: list[float]) -> None:
        """Changes the next token's logits, in place."""

    def accept(self, sequence: Sequence, token: int) -> Verdict:
        """Gets the token that was drawn, an end token too. `sequence` already ends with it."""
        return None

    def rewind(self, sequence: Sequence, removed: list[int]) -> None:
        """This plugin or another took back `removed`, which `sequence` no longer has."""

    def finish(self, sequence: Sequence, reason: str) -> None:
        """`reason` is end_token, length, stop_string or plugin. A last chance to emit."""


def softmax(logits: list[float]) -> list[float]:
    highest = max(logits)
    weights = [math.exp(logit - highest) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]
