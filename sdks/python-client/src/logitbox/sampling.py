"""The arithmetic of a sampler that runs in Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .results import Floats

Sampler = Callable[[Floats], NDArray[np.floating[Any]]]
"""From the model's logits to those to draw from. Negative infinity bans a token."""

# A running sum is slow, so a draw first picks among the sums of blocks this long.
BLOCK = 256


def log_softmax(logits: Floats) -> Floats:
    """Logprobs, along the last axis."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    logprobs: Floats = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return logprobs


def draw(logits: NDArray[np.floating[Any]], unit: float) -> int:
    """The token at `unit`, in [0, 1), when the probabilities lie end to end in id order."""
    highest = logits.max()
    if not np.isfinite(highest):
        raise ValueError(f"no token can be drawn: the sampler's highest logit is {highest}")
    # `exp` is slow on infinities.
    weights = np.exp(logits - highest, where=logits > -np.inf, out=np.zeros_like(logits))
    blocks = np.add.reduceat(weights, np.arange(0, len(weights), BLOCK))
    block, unit = _locate(blocks, unit)
    return block * BLOCK + _locate(weights[block * BLOCK :][:BLOCK], unit)[0]


def _locate(weights: NDArray[np.floating[Any]], unit: float) -> tuple[int, float]:
    """The weight that `unit` of their sum falls in, and how far into it."""
    ends = weights.cumsum(dtype=np.float64)
    target = min(unit * ends[-1], np.nextafter(ends[-1], 0))
    index = int(ends.searchsorted(target, side="right"))
    start = ends[index - 1] if index else 0
    return index, float((target - start) / weights[index])
