from . import vocab
from .plugin import BANNED, Sequence


class Forced:
    """A text that must come next, from where the sequence was when this was made."""

    def __init__(self, sequence: Sequence, text: str) -> None:
        self._start = len(sequence.generated)
        self._path = sequence.generated + vocab.tokenize(text)

    def rest(self, sequence: Sequence) -> list[int]:
        """Its tokens that are still due, a good `draft`. A rewind to before its start leaves none."""
        done = len(sequence.generated)
        is_on_path = done >= self._start and self._path[:done] == sequence.generated
        return self._path[done:] if is_on_path else []

    def apply(self, sequence: Sequence, logits: list[float]) -> bool:
        """For `step`: allows only its next token, if one is due. Returns whether one is."""
        if rest := self.rest(sequence):
            kept = logits[rest[0]]
            logits[:] = [BANNED] * len(logits)
            logits[rest[0]] = kept
        return bool(rest)
