"""What a sampler can ask of the model itself. It declares each need in `start`, and reads in `step`.

Each need is a power, which the operator must give. A negative layer counts from the end.
"""

from collections.abc import Iterable

from . import imports
from .plugin import PluginError


def sample() -> int:
    """Which of the request's `n` samples this is, from 0. Not for `prepare`."""
    return imports.request.sample()


def layer_count() -> int:
    """The model's blocks. Layer 0 is the output of the first."""
    return imports.request.layer_count()


def state_width() -> int:
    """The numbers in one layer's state."""
    return imports.request.state_width()


def steer(layer: int, vector: Iterable[float]) -> None:
    """Adds `vector` to a layer's output at every position, the prompt's too."""
    imports.steering.add(_from_start(layer), list(map(float, vector)))


def take_back(count: int) -> None:
    """Takes back the prompt's last `count` tokens. The plugin's own `Sequence` keeps them.

    The generated text must then begin with their bytes, which the client isn't sent again.
    """
    imports.prompt.take_back(count)


def draft_with(model: str, most: int, min_probability: float = 0) -> None:
    """Has another model guess up to `most` tokens, ending with one below `min_probability`."""
    imports.companions.draft_with(model, most, float(min_probability))


class Companion:
    """Another context, which is given every generated token and follows every rewind."""

    def __init__(self, prompt: str | Iterable[int], model: str | None = None) -> None:
        """A text is read as a client's raw prompt is. `None` is the request's own model."""
        if isinstance(prompt, str):
            opening = imports.companions.Opening_Text(prompt)
        else:
            opening = imports.companions.Opening_Tokens(list(prompt))
        self._number = imports.companions.follow(model, opening)

    def logits(self) -> list[float]:
        """Its raw logits for the token that is about to be drawn."""
        return imports.companions.logits(self._number)


class LayerState:
    """A layer's output at the newest token."""

    def __init__(self, layer: int) -> None:
        self.layer = _from_start(layer)
        imports.layers.watch_state(self.layer)

    def read(self) -> list[float]:
        return imports.layers.state(self.layer)


class LayerLogits:
    """A layer's output at the newest token, through the model's final norm and head."""

    def __init__(self, layer: int) -> None:
        self.layer = _from_start(layer)
        imports.layers.watch_logits(self.layer)

    def read(self) -> list[float]:
        return imports.layers.logits(self.layer)


def _from_start(layer: int) -> int:
    count = layer_count()
    if not -count <= layer < count:
        raise PluginError(f"layer {layer} is not from {-count} to {count - 1}")
    return layer % count
