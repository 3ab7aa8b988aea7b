// Try a logitbox sampler in JavaScript. It is interpreted, so a loop over the logits is slow.

import { imports } from "./driver.mjs";

/** The logit of a banned token. The host never lifts a ban, whatever a plugin writes. */
export const BANNED = -Infinity;

/** Ends the request with this message. From `start` it is the client's 400. */
export class PluginError extends Error {}

/** @typedef {{ prompt: number[], generated: number[], maxTokens: number }} Sequence */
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

export const host = {
  /** In [0, 1), from a stream that the request's seed fixes. Not for `prepare` or `draft`. */
  random: () => imports.host.random(),
  /** Sends a value to the client, as JSON. Not for `prepare` or `draft`. */
  emit: (/** @type {unknown} */ value) => imports.host.emit(JSON.stringify(value)),
  /** Writes a line to the operator's log. There is no console. */
  log: (/** @type {unknown} */ message) => imports.host.log(String(message)),
};

export const vocab = {
  size: () => imports.host.vocabSize(),
  /** The token's spelling. It can be a part of a UTF-8 character. */
  bytes: (/** @type {number} */ token) => imports.host.tokenBytes(token),
  /** Whether the token is markup of the model, and not text. */
  isControl: (/** @type {number} */ token) => imports.host.isControl(token),
  /** Every token that ends a generation. */
  endTokens: () => [...imports.host.endTokens()],
  /** Text tokens whose bytes, joined, are exactly `text`. */
  tokenize: (/** @type {string} */ text) => [...imports.host.tokenize(text)],
};

/** @param {Float32Array} logits */
export function softmax(logits) {
  const highest = logits.reduce((a, b) => Math.max(a, b));
  const weights = Float64Array.from(logits, (logit) => Math.exp(logit - highest));
  const total = weights.reduce((a, b) => a + b);
  return weights.map((weight) => weight / total);
}
