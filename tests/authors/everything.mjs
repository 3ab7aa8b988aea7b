import { BANNED, host, Plugin, PluginError, vocab } from "logitbox-kit";

function giveUp() {
  throw new Error("out of ideas");
}

export default class Everything extends Plugin {
  static description = "Uses each part of the kit, and emits what it saw.";
  static params = { word: { type: "string" } };
  rewound = 0;

  start() {
    if (!this.params.word) throw new PluginError("give a word");
  }

  draft() {
    return vocab.tokenize(this.params.word);
  }

  step(_sequence, logits) {
    if (this.params.word === "throw") giveUp();
    logits.fill(BANNED)[vocab.tokenize(this.params.word)[0]] = host.random();
  }

  accept({ generated }) {
    if (generated.length === 2 && !this.rewound) return { rewind: 1 };
    return generated.length === 3 ? { stop: true } : { hold: 1 };
  }

  rewind(_sequence, removed) {
    this.rewound += removed.length;
  }

  finish(_sequence, reason) {
    host.emit({ rewound: this.rewound, reason, size: vocab.size() });
  }
}
