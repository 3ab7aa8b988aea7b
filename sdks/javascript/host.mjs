// What every plugin can ask of the server.

import { imports } from "./imports.mjs";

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
  /** What the token adds to the generated text: nothing, for a control or end token. */
  text: (/** @type {number} */ token) =>
    vocab.isControl(token) || vocab.endTokens().includes(token)
      ? new Uint8Array()
      : vocab.bytes(token),
  /** Whether the token is markup of the model, and not text. */
  isControl: (/** @type {number} */ token) => imports.host.isControl(token),
  /** Every token that ends a generation. */
  endTokens: () => [...imports.host.endTokens()],
  /** Text tokens whose bytes, joined, are exactly `text`. */
  tokenize: (/** @type {string} */ text) => [...imports.host.tokenize(text)],
};
