"""The model that a test supplies, and a sampler's interfaces to it."""

from dataclasses import dataclass, field

from . import vocab
from .plugin import Sequence


class Model:
    """Extend it with the answers that a test needs. Each is for what follows `tokens`."""

    layer_count = 8
    state_width = 4

    def logits(self, tokens: list[int], name: str | None) -> list[float]:
        """For companions and branches. `None` is the request's own model."""
        return [0.0] * vocab.size()

    def layer_logits(self, tokens: list[int], layer: int) -> list[float]:
        return [0.0] * vocab.size()

    def layer_state(self, tokens: list[int], layer: int) -> list[float]:
        return [0.0] * self.state_width


@dataclass
class Declared:
    """What the plugin asked for in `start`."""

    companions: list[tuple[str | None, list[int]]] = field(default_factory=list)
    drafter: tuple[str, int, float] | None = None
    steering: list[tuple[int, list[float]]] = field(default_factory=list)
    taken_back: int = 0


class Tested:
    """What the interfaces below read. `sequence` is there once the driver has made it."""

    model: Model
    sample: int
    declared: Declared
    sequence: Sequence


@dataclass
class FakeModel:
    """Every interface but `layers`, whose `logits` would clash."""

    test: Tested

    def layer_count(self) -> int:
        return self.test.model.layer_count

    def state_width(self) -> int:
        return self.test.model.state_width

    def sample(self) -> int:
        return self.test.sample

    def Opening_Tokens(self, value: list[int]) -> list[int]:
        return value

    def Opening_Text(self, value: str) -> list[int]:
        return vocab.tokenize(value)

    def follow(self, model: str | None, opening: list[int]) -> int:
        self.test.declared.companions.append((model, opening))
        return len(self.test.declared.companions) - 1

    def logits(self, companion: int) -> list[float]:
        name, prompt = self.test.declared.companions[companion]
        return self.test.model.logits(prompt + self.test.sequence.generated, name)

    def draft_with(self, model: str, most: int, min_probability: float) -> None:
        self.test.declared.drafter = (model, most, min_probability)

    def add(self, layer: int, vector: list[float]) -> None:
        assert len(vector) == self.state_width(), "the vector must have `state_width` numbers"
        self.test.declared.steering.append((layer, vector))

    def take_back(self, count: int) -> None:
        self.test.declared.taken_back += count


@dataclass
class FakeLayers:
    test: Tested

    def watch_state(self, layer: int) -> None:
        pass

    def watch_logits(self, layer: int) -> None:
        pass

    def state(self, layer: int) -> list[float]:
        return self.test.model.layer_state(self._tokens(), layer)

    def logits(self, layer: int) -> list[float]:
        return self.test.model.layer_logits(self._tokens(), layer)

    def _tokens(self) -> list[int]:
        prompt = self.test.sequence.prompt
        return prompt[: len(prompt) - self.test.declared.taken_back] + self.test.sequence.generated
