// A search's branches on a test's model, with no other stages. A logit of BANNED is a ban.

import assert from "node:assert/strict";
import { host, vocab } from "./host.mjs";
import { BANNED, softmax } from "./plugin.mjs";

/** @typedef {import("./search.mjs").Choice} Choice */

/**
 * @param {import("./fake-model.mjs").Model} model
 * @param {import("./sequence.mjs").Sequence} sequence
 * @param {(tokens: number[]) => void} onCommit
 * @returns {import("./imports.mjs").Branches}
 */
export function fakeBranches(model, { prompt, maxTokens }, onCommit) {
  /** @type {({ path: Choice[], allowed?: Choice[] } | undefined)[]} Forks share these, so none is changed. */
  const nodes = [{ path: [] }];
  const node = (/** @type {number} */ branch) => nodes[branch] ?? assert.fail("the branch is gone");
  const choices = (/** @type {number} */ branch) =>
    node(branch).allowed ?? assert.fail("the branch hasn't advanced");
  const tokens = (/** @type {number} */ branch) => node(branch).path.map(({ token }) => token);
  const isEnd = (/** @type {Choice} */ { token }) => vocab.endTokens().includes(token);

  /** @param {number} branch */
  function inspect(branch) {
    const { path } = node(branch);
    const logprob = path.reduce((sum, own) => sum + own.logprob, 0);
    const ending = path.some(isEnd) ? "end-token" : path.length < maxTokens ? undefined : "length";
    return { length: path.length, logprob, score: logprob, ending, isCutShort: false };
  }

  return {
    inspect,
    tokens,
    fork: (branch) => nodes.push(node(branch)) - 1,
    discard(branch) {
      node(branch);
      nodes[branch] = undefined;
    },
    advance(branches) {
      for (const branch of branches.filter((own) => !inspect(own).ending)) {
        const shares = softmax(Float32Array.from(model.logits([...prompt, ...tokens(branch)])));
        const all = [...shares.map(Math.log)].map((score, token) => ({
          token,
          logprob: score,
          score,
        }));
        nodes[branch] = { ...node(branch), allowed: all.filter(({ score }) => score > BANNED) };
      }
    },
    best: (branch, count) =>
      choices(branch)
        .toSorted((a, b) => b.score - a.score)
        .slice(0, count),
    draw(branch, number = host.random()) {
      let sum = 0;
      const reaches = (/** @type {Choice} */ { logprob }) => {
        sum += Math.exp(logprob);
        return sum > number;
      };
      return choices(branch).find(reaches) ?? choices(branch).at(-1);
    },
    allowedMass: (branch) => (choices(branch).length ? 0 : BANNED),
    mayEnd: (branch) => choices(branch).some(isEnd),
    extend(branch, token) {
      const choice = choices(branch).find((own) => own.token === token);
      assert(choice, `token ${token} isn't allowed`);
      nodes[branch] = { path: [...node(branch).path, choice] };
      return true;
    },
    cut(branch, length) {
      const state = inspect(branch);
      assert(!state.ending && length <= state.length, `it can't be cut to ${length}`);
      if (length < state.length) nodes[branch] = { path: node(branch).path.slice(0, length) };
    },
    reseed() {},
    commitShared() {},
    commit(branch) {
      onCommit(tokens(branch));
      nodes.fill(undefined);
    },
  };
}
