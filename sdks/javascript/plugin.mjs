/** The logit of a banned token. The host never lifts a ban, whatever a plugin writes. */
export const BANNED = -Infinity;

/** Ends the request with this message. From `start` it is the client's 400. */
export class PluginError extends Error {}

/** @typedef {import("./sequence.mjs").Sequence} Sequence */
/** @typedef {{ hold: number } | { rewind: number } | { stop: true } | undefined} Verdict */

/** A sampler. One object serves one sequence. */
export class Plugin {
  static description = "";
  /** @type {Record<string, Record<string, unknown>>} A JSON Schema for each. Without a `default` it is required. */
  static params = {};

  /** Runs once per model. Every sequence begins with the globals that this filled. */
  static prepare() {}

  /** @param {Record<string, any>} params */
  constructor(params) {
    this.params = params;
  }

  /** Checks the params. @param {Sequence} _sequence */
  start(_sequence) {}

  /**
   * A guess at the next tokens. It may be skipped, so it must change nothing.
   * @param {Sequence} _sequence
   * @returns {number[]}
   */
  draft(_sequence) {
    return [];
  }

  /**
   * Changes the next token's logits, in place.
   * @param {Sequence} _sequence
   * @param {Float32Array} _logits
   */
  step(_sequence, _logits) {}

  /**
   * Gets the token that was drawn, an end token too. `sequence` already ends with it.
   * @param {Sequence} _sequence
   * @param {number} _token
   * @returns {Verdict}
   */
  accept(_sequence, _token) {
    return undefined;
  }

  /**
   * This plugin or another took back `removed`, which `sequence` no longer has.
   * @param {Sequence} _sequence
   * @param {number[]} _removed
   */
  rewind(_sequence, _removed) {}

  /**
   * A last chance to emit.
   * @param {Sequence} _sequence
   * @param {string} _reason end-token, length, stop-string or plugin
   */
  finish(_sequence, _reason) {}
}

/** @param {Float32Array} logits */
export function softmax(logits) {
  const highest = logits.reduce((a, b) => Math.max(a, b));
  const weights = Float64Array.from(logits, (logit) => Math.exp(logit - highest));
  const total = weights.reduce((a, b) => a + b);
  return weights.map((weight) => weight / total);
}
