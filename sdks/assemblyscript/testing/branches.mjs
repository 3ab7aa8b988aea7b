// A search's branches on the test's model, with no other stages. A logit of -Infinity is a ban.

import assert from "node:assert/strict";
import { END } from "./vocabulary.mjs";

/**
 * @typedef {{ token: number, logprob: number }} Choice
 * @typedef {{ path: Choice[], next?: Choice[] }} Branch It has `next` once it has advanced.
 */

export class Tree {
  /** @type {number[] | undefined} The tokens of the branch that was committed. */
  result;
  /** @type {Map<number, Branch>} A change replaces an entry, so forks can share one. */
  #branches = new Map([[0, { path: [] }]]);
  #made = 1;
  #sent = 0;
  #model;
  #maxTokens;

  /**
   * @param {import("./model.mjs").Model} model
   * @param {number} maxTokens
   */
  constructor(model, maxTokens) {
    this.#model = model;
    this.#maxTokens = maxTokens;
  }

  /**
   * @param {import("./memory.mjs").Memory} memory
   * @param {() => number} random
   * @returns {import("./model.mjs").Interface}
   */
  interface(memory, random) {
    return {
      fork: (id) => {
        this.#branches.set(this.#made, this.#get(id));
        return this.#made++;
      },
      discard: (id) => this.#get(id) && this.#branches.delete(id),
      advance: (address, count) => {
        for (const id of memory.words(address, count)) this.#advance(id);
      },
      best: (id, count, place) => {
        const best = this.#next(id).toSorted((a, b) => b.logprob - a.logprob);
        const kept = best.slice(0, count >>> 0);
        const [address] = memory.give(Uint32Array.from(kept.flatMap(wordsOf)));
        memory.put(place, [address, kept.length]);
      },
      draw: (id, hasNumber, number, place) => {
        const choice = drawFrom(this.#next(id), hasNumber ? number : random());
        memory.put(place, choice ? [1, ...wordsOf(choice)] : [0]);
      },
      "allowed-mass": (id) => (this.#next(id).length > 0 ? 0 : -Infinity),
      "may-end": (id) => this.#next(id).some(({ token }) => token === END),
      extend: (id, token) => {
        const choice = this.#next(id).find((own) => own.token === token);
        assert(choice, `token ${token} isn't allowed`);
        this.#branches.set(id, { path: [...this.#get(id).path, choice] });
        return true;
      },
      cut: (id, length) => {
        const { path } = this.#get(id);
        const canCut = this.#ending(id) < 0 && length >= this.#sent && length <= path.length;
        assert(canCut, `branch ${id} can't be cut to ${length}`);
        if (length < path.length) this.#branches.set(id, { path: path.slice(0, length) });
      },
      reseed: (id) => this.#get(id),
      inspect: (id, place) => {
        const [{ path }, ending] = [this.#get(id), this.#ending(id)];
        const sum = path.reduce((total, { logprob }) => total + logprob, 0);
        const sums = new Uint32Array(Float64Array.of(sum, sum).buffer);
        memory.put(place, [path.length, 0, ...sums, ending < 0 ? 0 : 1 | (ending << 8)]);
      },
      tokens: (id, place) => memory.put(place, memory.give(Uint32Array.from(this.#tokens(id)))),
      "commit-shared": () => {
        const [first = [], ...others] = [...this.#branches.keys()].map(this.#tokens);
        const differs = first.findIndex((token, at) => others.some((own) => own[at] !== token));
        this.#sent = differs < 0 ? first.length : differs;
      },
      commit: (id) => {
        this.result = this.#tokens(id);
        this.#branches.clear();
      },
    };
  }

  /** @param {number} id */
  #advance(id) {
    const { path, next } = this.#get(id);
    if (next || this.#ending(id) >= 0) return;
    const logits = this.#model.ask({ kind: "logits", model: null }, this.#tokens(id));
    this.#branches.set(id, { path, next: choicesOf(logits) });
  }

  /**
   * Its place in the interface's `ending`, or -1.
   * @param {number} id
   */
  #ending(id) {
    const { path } = this.#get(id);
    return [path.at(-1)?.token === END, path.length >= this.#maxTokens].indexOf(true);
  }

  /** @type {(id: number) => Branch} */
  #get = (id) => this.#branches.get(id) ?? assert.fail(`branch ${id} is gone`);

  /** @type {(id: number) => Choice[]} */
  #next = (id) => this.#get(id).next ?? assert.fail(`branch ${id} hasn't advanced`);

  /** @type {(id: number) => number[]} */
  #tokens = (id) => this.#get(id).path.map(({ token }) => token);
}

/** @param {Float32Array} logits */
function choicesOf(logits) {
  const highest = Math.max(...logits);
  const logTotal = Math.log(logits.reduce((total, logit) => total + Math.exp(logit - highest), 0));
  return [...logits].flatMap((logit, token) =>
    logit === -Infinity ? [] : { token, logprob: Math.fround(logit - highest - logTotal) },
  );
}

/** @type {(choices: Choice[], number: number) => Choice | undefined} */
function drawFrom(choices, number) {
  let mass = 0;
  for (const choice of choices) {
    mass += Math.exp(choice.logprob);
    if (number < mass) return choice;
  }
  // Rounding can leave the sum short of 1.
  return choices.at(-1);
}

/**
 * The interface's `choice`. With no stages, the score is the logprob.
 * @param {Choice} choice
 */
function wordsOf({ token, logprob }) {
  return [token, ...new Uint32Array(Float32Array.of(logprob, logprob).buffer)];
}
