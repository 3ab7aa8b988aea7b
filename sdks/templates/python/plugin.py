from dataclasses import dataclass
from typing import Annotated

from logitbox_sdk import Plugin, Sequence


@dataclass
class Sampler(Plugin):
    """Makes the model less likely to draw the same token twice in a row."""

    penalty: Annotated[float, "What the last token loses from its logit.", {"minimum": 0}] = 5

    def step(self, sequence: Sequence, logits: list[float]) -> None:
        if sequence.generated:
            logits[sequence.generated[-1]] -= self.penalty
