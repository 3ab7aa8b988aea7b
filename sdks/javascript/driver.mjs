import { Sequence } from "./sequence.mjs";

/** A plugin with its history. The wasm exports and the test harness both go through this. */
export class Driver {
  /**
   * @param {typeof import("./index.mjs").Plugin} Kind
   * @param {object} params
   * @param {Iterable<number>} prompt
   * @param {number} maxTokens
   */
  constructor(Kind, params, prompt, maxTokens) {
    const defaults = Object.entries(Kind.params).map(([name, schema]) => [name, schema.default]);
    this.plugin = new Kind({ ...Object.fromEntries(defaults), ...params });
    this.sequence = new Sequence(prompt, maxTokens);
    this.plugin.start(this.sequence);
  }

  draft() {
    return this.plugin.draft(this.sequence);
  }

  /** Returns the logits as the plugin left them. @param {Float32Array} logits */
  step(logits) {
    const returned = /** @type {unknown} */ (this.plugin.step(this.sequence, logits));
    if (returned !== undefined && returned !== logits) {
      throw new TypeError("`step` must change `logits` in place, as `logits.set(…)` does");
    }
    return logits;
  }

  /** Returns the verdict without acting on it. @param {number} token */
  accept(token) {
    this.sequence.generated.push(token);
    return this.plugin.accept(this.sequence, token);
  }

  /** @param {number} count */
  rewind(count) {
    this.plugin.rewind(this.sequence, this.sequence.generated.splice(-count));
  }

  /** @param {string} reason */
  finish(reason) {
    this.plugin.finish(this.sequence, reason);
  }
}
