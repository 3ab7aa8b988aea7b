import {
  Companion,
  Forced,
  host,
  LayerLogits,
  LayerState,
  Logits,
  model,
  Plugin,
  Sequence,
  Token,
  Verdict,
  vocab,
} from "logitbox-sdk/assembly";

/** Uses the model's powers and the text helpers, each when a param asks for it. */
export class Powers extends Plugin {
  /** Guidance, away from this prompt. */
  negative: string = "";
  /** A model that drafts, and whose best token after the same prompt is emitted. */
  other: string = "";
  /** Emits this layer's first numbers and its best token. */
  layer: i32 = -1;
  vector: f32[] = [];
  /** Takes back the prompt's last token, and writes this. */
  ending: string = "";
  /** Goes back to where this begins, and writes `instead`. */
  phrase: string = "";
  instead: string = "";
  private guide: Companion | null = null;
  private twin: Companion | null = null;
  private state!: LayerState;
  private lens!: LayerLogits;
  private forced: Forced = new Forced();

  start(sequence: Sequence): void {
    const layer = model.layer(this.layer);
    if (layer < 0) {
      this.fail("no such layer");
      return;
    }
    host.emit([model.layerCount(), model.stateWidth(), layer, host.sample()]);
    this.state = LayerState.watch(layer);
    this.lens = LayerLogits.watch(layer);
    if (this.vector.length > 0) model.steer(layer, this.vector);
    if (this.negative !== "") this.guide = Companion.afterText(null, this.negative);
    if (this.other !== "") {
      this.twin = Companion.afterTokens(this.other, sequence.prompt());
      model.draftWith(this.other, 3, 0.125);
    }
    if (this.ending !== "") {
      model.takeBack(1);
      this.force(sequence, this.ending);
    }
  }

  draft(sequence: Sequence): Token[] {
    return this.forced.rest(sequence);
  }

  step(sequence: Sequence, logits: Logits): void {
    host.emit(this.state.read().slice(0, 4));
    const twin = this.twin;
    host.emit([this.lens.read().best(), twin ? twin.logits().best() : vocab.size()]);
    const guide = this.guide;
    if (this.forced.apply(sequence, logits) || !guide) return;
    logits.combine(guide.logits(), (own, theirs, scale) => theirs + scale * (own - theirs), 3);
  }

  accept(sequence: Sequence, _token: Token): Verdict {
    if (this.phrase === "") return Verdict.proceed();
    const index = sequence.text().indexOf(this.phrase);
    if (index >= 0) return sequence.rewindTo(sequence.byteAt(index));
    return sequence.holdFrom(sequence.bytes().length - String.UTF8.byteLength(this.phrase));
  }

  rewind(sequence: Sequence, _removed: Token[]): void {
    if (this.instead !== "") this.force(sequence, this.instead);
    this.instead = "";
  }

  finish(sequence: Sequence, _reason: i32): void {
    host.emit(sequence.text());
  }

  private force(sequence: Sequence, text: string): void {
    const forced = Forced.of(sequence, text);
    if (forced) this.forced = forced;
  }
}
