import {
  FinishReason,
  host,
  Logits,
  Plugin,
  Sequence,
  Token,
  Verdict,
  vocab,
} from "logitbox-sdk/assembly";

let word: Token[] = [];

function giveUp(): void {
  throw new Error("out of ideas");
}

/** Uses each part of the SDK, and emits what it saw. */
export class Everything extends Plugin {
  text!: string;
  flag: bool = false;
  rows: u32[][] = [];
  ratio: f64 = 1;
  private rewound: i32 = 0;

  static prepare(): void {
    const tokens = vocab.tokenize(" yes");
    if (tokens) word = tokens;
  }

  start(_sequence: Sequence): void {
    if (this.text === "refuse") this.fail("as asked");
    host.emit(this.text);
    host.emit(this.rows);
    host.emit(new Map<string, f64>().set("ratio", this.ratio).set("flag", f64(this.flag)));
    host.emit([vocab.bytes(2), vocab.text(2)].filter((bytes: u8[]) => bytes.length > 0));
  }

  draft(_sequence: Sequence): Token[] {
    return word;
  }

  step(_sequence: Sequence, logits: Logits): void {
    if (this.text === "throw") giveUp();
    const softmax = logits.softmax();
    host.emit<f64[]>([logits.best(), softmax.probability(logits.highest()), softmax.entropy]);
    logits.keepOnly(word);
  }

  accept(sequence: Sequence, _token: Token): Verdict {
    const count = sequence.generated().length;
    if (count === 2 && this.rewound === 0) return Verdict.rewind(1);
    return count === 3 ? Verdict.stop() : Verdict.hold(1);
  }

  rewind(_sequence: Sequence, removed: Token[]): void {
    this.rewound += removed.length;
  }

  finish(_sequence: Sequence, reason: FinishReason): void {
    host.emit<i32[]>([this.rewound, reason]);
  }
}
