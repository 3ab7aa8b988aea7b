import { Plugin } from "logitbox-kit";

export default class Sampler extends Plugin {
  static description = "Makes the model less likely to draw the same token twice in a row.";
  static params = {
    penalty: {
      description: "What the last token loses from its logit.",
      type: "number",
      minimum: 0,
      default: 5,
    },
  };

  /**
   * @param {import("logitbox-kit").Sequence} sequence
   * @param {Float32Array} logits
   */
  step(sequence, logits) {
    const last = sequence.generated.at(-1);
    if (last !== undefined) {
      logits[last] -= this.params.penalty;
    }
  }
}
