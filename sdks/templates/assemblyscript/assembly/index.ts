import { Logits, Plugin, Sequence } from "logitbox-sdk/assembly";

/** Makes the model less likely to draw the same token twice in a row. */
export class Sampler extends Plugin {
  /**
   * What the last token loses from its logit.
   * @minimum 0
   */
  penalty: f32 = 5;

  step(sequence: Sequence, logits: Logits): void {
    const tokens = sequence.tokens;
    if (tokens.length > sequence.promptLength) {
      logits.add(tokens[tokens.length - 1], -this.penalty);
    }
  }
}
