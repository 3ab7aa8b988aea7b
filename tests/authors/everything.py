from dataclasses import dataclass, field

from logitbox_sdk import BANNED, Hold, Plugin, PluginError, Rewind, Stop, host, vocab


def give_up():
    raise ValueError("out of ideas")


@dataclass
class Everything(Plugin):
    """Uses each part of the kit, and emits what it saw."""

    word: str
    rewound: int = field(default=0, init=False)

    def start(self, sequence):
        if not self.word:
            raise PluginError("give a word")

    def draft(self, sequence):
        return vocab.tokenize(self.word)

    def step(self, sequence, logits):
        if self.word == "throw":
            give_up()
        logits[:] = [BANNED] * len(logits)
        logits[vocab.tokenize(self.word)[0]] = round(host.random())

    def accept(self, sequence, token):
        if len(sequence.generated) == 2 and not self.rewound:
            return Rewind(1)
        return Stop() if len(sequence.generated) == 3 else Hold(1)

    def rewind(self, sequence, removed):
        self.rewound += len(removed)

    def finish(self, sequence, reason):
        host.emit({"rewound": self.rewound, "reason": reason, "size": vocab.size()})
