import { BANNED, Forced, host, model, Plugin, PluginError, vocab } from "logitbox-kit";

function giveUp() {
  throw new Error("out of ideas", { cause: "no muse" });
}

const best = (logits) => logits.indexOf(logits.reduce((a, b) => Math.max(a, b)));

/** Uses each call to the model, and the helpers for text. */
class Inside {
  constructor(sequence, other) {
    model.takeBack(1);
    model.draftWith(other, 2);
    model.steer(-1, new Float32Array(model.stateWidth()).fill(1e6, 0, 1));
    this.companions = [
      new model.Companion(sequence.prompt),
      new model.Companion("1, 2, 3, 4,", other),
    ];
    this.state = new model.LayerState(-1);
    this.lens = new model.LayerLogits(-1);
    this.forced = new Forced(sequence, " is é🎉 no way");
  }

  step(sequence, logits) {
    if (!sequence.generated.length) {
      const state = this.state.read();
      host.emit([model.sample(), model.layerCount(), state.length, Math.round(state[0] / 1e6)]);
      host.emit([this.lens.read(), ...this.companions.map((own) => own.logits())].map(best));
    }
    this.forced.apply(sequence, logits);
  }

  accept(sequence) {
    if (sequence.text.includes("way")) {
      this.forced = new Forced({ generated: [] }, " is é🎉 yes");
      return sequence.rewindTo(sequence.byteAt(sequence.text.indexOf("no")));
    }
    return sequence.text.endsWith("yes") ? { stop: true } : sequence.holdFrom(0);
  }
}

export default class Everything extends Plugin {
  static description = "Uses each part of the kit, and emits what it saw.";
  static params = { word: { type: "string" }, other: { type: "string", default: "" } };
  rewound = 0;

  start(sequence) {
    const cause = new RangeError("it is empty");
    if (!this.params.word) throw new PluginError("give a word", { cause });
    if (this.params.other) this.inside = new Inside(sequence, this.params.other);
  }

  draft() {
    return this.inside ? [] : vocab.tokenize(this.params.word);
  }

  step(sequence, logits) {
    if (this.inside) return this.inside.step(sequence, logits);
    if (this.params.word === "throw") giveUp();
    logits.fill(BANNED)[vocab.tokenize(this.params.word)[0]] = host.random();
  }

  accept(sequence) {
    if (this.inside) return this.inside.accept(sequence);
    const { generated } = sequence;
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
