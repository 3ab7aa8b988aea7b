// A search chooses a generation's tokens by trying several ways at once.

import { imports } from "./imports.mjs";
import { Plugin } from "./plugin.mjs";

/**
 * A token that a branch may take.
 * @typedef {object} Choice
 * @property {number} token
 * @property {number} logprob In the model's raw distribution.
 * @property {number} score `logprob`, as biases, penalties and plugins moved it. Bans and temperature don't.
 */

/**
 * @typedef {object} BranchState
 * @property {number} length Its generated tokens, an end token too. `logprob` and `score` are the sums over them.
 * @property {number} logprob
 * @property {number} score
 * @property {string} [ending] Why it can't go on: end-token, length, stop-string or plugin.
 * @property {boolean} isCutShort Whether the length limit ended it where a stage allowed no end.
 */

/** @type {Set<number>} */
const live = new Set();

/**
 * One way in which the generation could go on. It holds memory until it is discarded.
 * It has its own copy of the request's stages, and can take only the tokens that those allow.
 */
export class Branch {
  /** @param {number} number */
  constructor(number) {
    // Branch 0 begins a search, and one process can test many.
    if (number === 0) live.clear();
    live.add(number);
    this.number = number;
  }

  /**
   * Has the model evaluate these in one pass, but for those that have ended or advanced.
   * @param {Iterable<Branch>} branches
   */
  static advance(branches) {
    imports.branches.advance(Uint32Array.from(branches, (branch) => branch.number));
  }

  /** Discards all others. @param {Iterable<Branch>} branches */
  static keepOnly(branches) {
    const kept = new Set(Array.from(branches, (branch) => branch.number));
    for (const number of live) if (!kept.has(number)) discard(number);
  }

  /** Sends the client the tokens that all branches begin with, as far as no stage holds them. */
  static commitShared() {
    imports.branches.commitShared();
  }

  /** A copy, with the same random streams. It has advanced if this one has. */
  fork() {
    return new Branch(imports.branches.fork(this.number));
  }

  discard() {
    discard(this.number);
  }

  /** After `advance`: the allowed tokens with the highest scores, the best first. @param {number} count */
  best(count) {
    return imports.branches.best(this.number, count);
  }

  /**
   * After `advance`: what the request would draw, or nothing if the stages allow no token.
   * @param {number} [number] In [0, 1), in place of the branch's own random stream.
   */
  draw(number) {
    return imports.branches.draw(this.number, number);
  }

  /** After `advance`: the log of the raw probability allowed before the native cuts. */
  allowedMass() {
    return imports.branches.allowedMass(this.number);
  }

  /** After `advance`: whether an end token is allowed, as it isn't inside a JSON value. */
  mayEnd() {
    return imports.branches.mayEnd(this.number);
  }

  /**
   * After `advance`: adds an allowed token. False if a stage took it back, and maybe more.
   * @param {number} token
   */
  extend(token) {
    return imports.branches.extend(this.number, token);
  }

  /** Keeps only its first `length` tokens. It must not have ended. @param {number} length */
  cut(length) {
    imports.branches.cut(this.number, length);
  }

  /** Gives it the random streams with which this sample of the request begins. @param {number} sample */
  reseed(sample) {
    imports.branches.reseed(this.number, sample);
  }

  get state() {
    return imports.branches.inspect(this.number);
  }

  get hasEnded() {
    return Boolean(this.state.ending);
  }

  /** Its generated tokens. */
  get tokens() {
    return [...imports.branches.tokens(this.number)];
  }

  /** Makes it the result, and discards all. One that hasn't ended is stopped. */
  commit() {
    imports.branches.commit(this.number);
    live.clear();
  }
}

/** @param {number} number */
function discard(number) {
  imports.branches.discard(number);
  live.delete(number);
}

/** A search is no stage: of a `Plugin`'s calls it gets only `prepare` and `start`. */
export class Search extends Plugin {
  /**
   * It must `commit` one branch before it returns.
   * @param {import("./sequence.mjs").Sequence} _sequence
   * @param {Branch} _root It has no tokens yet.
   */
  search(_sequence, _root) {
    throw new TypeError("a search must have `search`");
  }
}

/** @param {import("./driver.mjs").Driver} driver */
export function runSearch({ plugin, sequence }) {
  if (!(plugin instanceof Search)) throw new TypeError("the plugin doesn't extend Search");
  plugin.search(sequence, new Branch(0));
}
