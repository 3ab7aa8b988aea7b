// Runs the built plugin in Node, on a small vocabulary and without a real model.
// Token `b` is the byte `b`, and END ends a generation.

import { readFileSync } from "node:fs";
import { Tree } from "./testing/branches.mjs";
import { Memory } from "./testing/memory.mjs";
import { LAYERS, Model, STATE_WIDTH } from "./testing/model.mjs";
import { END, Vocabulary } from "./testing/vocabulary.mjs";

export { END, LAYERS, STATE_WIDTH };

const FINISH_REASONS = ["end-token", "length", "stop-string", "plugin"];

/** Makes the calls that the server would. It doesn't check the params against their schema. */
export class Harness {
  /** @type {number[]} What `host.random` gives next. */
  random = [];
  /** @type {unknown[]} */
  emitted = [];
  #memory = new Memory();
  #vocabulary;
  #model;
  #tree;

  /**
   * Runs `prepare` and `start` of the plugin in ./build.
   * @param {object} params
   * @param {number[]} prompt
   * @param {object} options
   * @param {import("./testing/model.mjs").Answer} [options.model] Stands in for the model, for
   *   companions, layers and searches. Without one, all numbers are 0.
   * @param {string[]} [options.words] Further tokens, from END + 1 on.
   * @param {number} [options.sample] What `host.sample` gives.
   * @param {number} [options.maxTokens]
   */
  constructor(params = {}, prompt = [], { model, words = [], sample = 0, maxTokens = 256 } = {}) {
    const memory = this.#memory;
    this.#vocabulary = new Vocabulary(words);
    this.#model = new Model(this.#vocabulary, prompt, model);
    this.#tree = new Tree(this.#model, maxTokens);
    const interfaces = Object.entries({
      host: this.#host(),
      branches: this.#tree.interface(memory, this.#nextRandom),
      ...this.#model.interfaces(memory, sample),
    });
    const imports = interfaces.map(([name, calls]) => [`logitbox:plugin/${name}@1.0.0`, calls]);
    const { name } = JSON.parse(readFileSync("package.json", "utf8"));
    const module = new WebAssembly.Module(readFileSync(`build/${name}.wasm`));
    memory.exports = new WebAssembly.Instance(module, Object.fromEntries(imports)).exports;
    this.#attempt("prepare");
    const text = memory.give(Buffer.from(JSON.stringify(params)));
    this.#attempt("start", ...text, ...memory.give(Uint32Array.from(prompt)), maxTokens);
  }

  /** What the plugin asked of the model in `start`. */
  get declared() {
    return this.#model.declared;
  }

  /** Runs a search, and returns the tokens that it commits. A `draw` takes from `random`. */
  search() {
    this.#attempt("run");
    if (!this.#tree.result) throw new Error("it committed no branch");
    return this.#tree.result;
  }

  draft() {
    const [address, length] = this.#memory.words(this.#call("draft"), 2);
    return this.#memory.words(address, length);
  }

  /** Returns the logits as the plugin left them. */
  step(before = new Float32Array(this.#vocabulary.size)) {
    const [tag, address, length] = this.#attempt("step", ...this.#memory.give(before));
    const isReplace = (tag & 255) === 4;
    const words = Uint32Array.from(this.#memory.words(address, isReplace ? length : 2 * length));
    const floats = new Float32Array(words.buffer);
    const after = isReplace ? floats : before.slice();
    for (let at = 0; !isReplace && at < words.length; at += 2) after[words[at]] = floats[at + 1];
    return after.map((logit, token) => (before[token] === -Infinity ? -Infinity : logit));
  }

  /**
   * Returns the verdict without acting on it.
   * @param {number} token
   */
  accept(token) {
    this.#model.generated.push(token);
    const [tag, count] = this.#attempt("accept", token);
    return [{ hold: count }, { rewind: count }, { stop: true }][tag & 255];
  }

  /** @param {number} count */
  rewind(count) {
    this.#model.generated.length -= count;
    this.#attempt("rewind", count);
  }

  /** Runs `finish`, and returns all that was emitted. */
  finish(reason = "length") {
    this.#call("finish", FINISH_REASONS.indexOf(reason));
    return this.emitted;
  }

  /** @returns {import("./testing/model.mjs").Interface} */
  #host() {
    const [memory, vocabulary] = [this.#memory, this.#vocabulary];
    return {
      "vocab-size": () => vocabulary.size,
      "is-control": (token) => token === END,
      "token-bytes": (token, place) => memory.put(place, memory.give(vocabulary.bytes(token))),
      "end-tokens": (place) => memory.put(place, memory.give(Uint32Array.of(END))),
      tokenize: (address, length, place) => {
        const tokens = vocabulary.tokenize(memory.bytes(address, length));
        memory.put(place, [0, ...memory.give(Uint32Array.from(tokens))]);
      },
      random: this.#nextRandom,
      emit: (address, length) => this.emitted.push(JSON.parse(memory.text(address, length))),
      log: (address, length) => console.error(memory.text(address, length)),
    };
  }

  #nextRandom = () => {
    const next = this.random.shift();
    if (next === undefined) throw new Error("give the test its numbers in `random`");
    return next;
  };

  /** @type {(name: string, ...values: number[]) => number} */
  #call = (name, ...values) => {
    const owner = name === "run" ? "search" : "sampler";
    const call = this.#memory.exports[`logitbox:plugin/${owner}@1.0.0#${name}`];
    if (!call) throw new Error(`the plugin is no ${owner}`);
    this.#model.call = name;
    return call(...values);
  };

  /** @type {(name: string, ...values: number[]) => number[]} */
  #attempt = (name, ...values) => {
    const [tag, ...value] = this.#memory.words(this.#call(name, ...values), 4);
    if (tag & 255) throw new Error(this.#memory.text(value[0], value[1]));
    return value;
  };
}
