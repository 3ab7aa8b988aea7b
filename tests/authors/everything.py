from dataclasses import dataclass, field

from logitbox_sdk import (
    BANNED,
    Forced,
    Hold,
    Plugin,
    PluginError,
    Rewind,
    Sequence,
    Stop,
    Verdict,
    host,
    model,
    vocab,
)


def give_up():
    raise ValueError("out of ideas") from OSError("no muse")


def best(logits: list[float]) -> int:
    return logits.index(max(logits))


class Inside:
    """Uses each call to the model, and the helpers for text."""

    def __init__(self, sequence: Sequence, other: str) -> None:
        model.take_back(1)
        model.draft_with(other, 2)
        model.steer(-1, [1e6] + [0] * (model.state_width() - 1))
        self.companions = [model.Companion(sequence.prompt), model.Companion("1, 2, 3, 4,", other)]
        self.state, self.lens = model.LayerState(-1), model.LayerLogits(-1)
        self.forced = Forced(sequence, " is é🎉 no way")

    def step(self, sequence: Sequence, logits: list[float]) -> None:
        if not sequence.generated:
            state = self.state.read()
            host.emit([model.sample(), model.layer_count(), len(state), round(state[0] / 1e6)])
            host.emit([best(self.lens.read()), *(best(own.logits()) for own in self.companions)])
        self.forced.apply(sequence, logits)

    def accept(self, sequence: Sequence) -> Verdict:
        if "way" in sequence.text:
            verdict = sequence.rewind_to(sequence.byte_at(sequence.text.index("no")))
            self.forced = Forced(Sequence([], [], 0), " is é🎉 yes")
            return verdict
        return Stop() if sequence.text.endswith("yes") else sequence.hold_from(0)


@dataclass
class Everything(Plugin):
    """Uses each part of the kit, and emits what it saw."""

    word: str
    other: str = ""
    inside: Inside | None = field(default=None, init=False)
    rewound: int = field(default=0, init=False)

    def start(self, sequence):
        if not self.word:
            raise PluginError("give a word") from ValueError("it is empty")
        if self.other:
            self.inside = Inside(sequence, self.other)

    def draft(self, sequence):
        return [] if self.inside else vocab.tokenize(self.word)

    def step(self, sequence, logits):
        if self.inside:
            return self.inside.step(sequence, logits)
        if self.word == "throw":
            give_up()
        logits[:] = [BANNED] * len(logits)
        logits[vocab.tokenize(self.word)[0]] = round(host.random())

    def accept(self, sequence, token):
        if self.inside:
            return self.inside.accept(sequence)
        if len(sequence.generated) == 2 and not self.rewound:
            return Rewind(1)
        return Stop() if len(sequence.generated) == 3 else Hold(1)

    def rewind(self, sequence, removed):
        self.rewound += len(removed)

    def finish(self, sequence, reason):
        host.emit({"rewound": self.rewound, "reason": reason, "size": vocab.size()})
