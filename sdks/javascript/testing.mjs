// Runs a plugin in Node, on a small vocabulary and with the model that a test supplies.
// Token `b` is the byte `b`, and END ends a generation.

import { Driver } from "./driver.mjs";
import { fakeBranches } from "./fake-branches.mjs";
import { completed, fakeModel } from "./fake-model.mjs";
import { imports } from "./imports.mjs";
import { runSearch } from "./search.mjs";

export const END = 256;
export const SIZE = END + 1;

/**
 * Runs `prepare` and `start`. `random` is what `host.random` gives next.
 * @param {typeof import("./index.mjs").Plugin} Kind
 * @param {object} params
 * @param {number[]} prompt
 * @param {number[]} random
 * @param {{ model?: Partial<import("./fake-model.mjs").Model>, sample?: number, maxTokens?: number }} options
 */
export function start(Kind, params = {}, prompt = [], random = [], options = {}) {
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
  const model = completed(options.model ?? {});
  const { declared, interfaces } = fakeModel(model, options.sample ?? 0, () => driver.sequence);
  Object.assign(imports, interfaces);
  Kind.prepare();
  const driver = new Driver(Kind, params, prompt, options.maxTokens ?? 256);

  /** Runs a search, and returns the tokens that it committed. */
  function search() {
    /** @type {number[][]} */
    const results = [];
    imports.branches = fakeBranches(model, driver.sequence, (tokens) => results.push(tokens));
    runSearch(driver);
    if (!results.length) throw new Error("the search committed no branch");
    return results[0];
  }

  return Object.assign(driver, { emitted, declared, search });
}
