from typing import Any

from .plugin import Plugin, Sequence, Verdict
from .search import Branch, Search


class Driver:
    """A plugin with its history. The wasm exports and the test harness both go through this."""

    def __init__(
        self, kind: type[Plugin], params: dict[str, Any], prompt: list[int], max_tokens: int
    ) -> None:
        self.plugin = kind(**params)
        self.sequence = Sequence(prompt, [], max_tokens)
        self.plugin.start(self.sequence)

    def run(self) -> None:
        assert isinstance(self.plugin, Search), "the plugin doesn't extend Search"
        self.plugin.search(self.sequence, Branch(0))

    def draft(self) -> list[int]:
        return self.plugin.draft(self.sequence)

    def step(self, logits: list[float]) -> list[float]:
        """Returns the logits as the plugin left them."""
        after = list(logits)
        step: Any = self.plugin.step
        if step(self.sequence, after) is not None:
            raise TypeError("`step` must change `logits` in place, as `logits[:] = …` does")
        return after

    def accept(self, token: int) -> Verdict:
        """Returns the verdict without acting on it."""
        self.sequence.generated.append(token)
        return self.plugin.accept(self.sequence, token)

    def rewind(self, count: int) -> None:
        removed = self.sequence.generated[-count:]
        del self.sequence.generated[-count:]
        self.plugin.rewind(self.sequence, removed)

    def finish(self, reason: str) -> None:
        self.plugin.finish(self.sequence, reason)
