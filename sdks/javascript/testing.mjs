// Runs a plugin in Node, on a small vocabulary and without a model.
// Token `b` is the byte `b`, and END ends a generation.

import { Driver, imports } from "./driver.mjs";

export const END = 256;
export const SIZE = END + 1;

/**
 * Runs `prepare` and `start`. `random` is what `host.random` gives next.
 * @param {typeof import("./index.mjs").Plugin} Kind
 * @param {object} params
 * @param {number[]} prompt
 * @param {number[]} random
 */
export function start(Kind, params = {}, prompt = [], random = []) {
  /** @type {unknown[]} */
  const emitted = [];
  imports.host = {
    vocabSize: () => SIZE,
    tokenBytes: (token) => (token === END ? Buffer.from("<end>") : Uint8Array.of(token)),
    isControl: (token) => token === END,
    endTokens: () => [END],
    tokenize: (text) => Buffer.from(text),
    random: () => {
      const [next] = random.splice(0, 1);
      if (next === undefined) throw new Error("give the test its numbers in `random`");
      return next;
    },
    emit: (json) => emitted.push(JSON.parse(json)),
    log: console.error,
  };
  Kind.prepare();
  return Object.assign(new Driver(Kind, params, prompt, 256), { emitted });
}
