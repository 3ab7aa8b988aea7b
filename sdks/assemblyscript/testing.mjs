// Runs the built plugin in Node, on a small vocabulary and without a model.
// Token `b` is the byte `b`, and END ends a generation.

import { readFileSync } from "node:fs";

export const END = 256;
const SIZE = END + 1;
const FINISH_REASONS = ["end-token", "length", "stop-string", "plugin"];

/** Makes the calls that the server would. It doesn't check the params against their schema. */
export class Harness {
  /** @type {number[]} What `host.random` gives next. */
  random = [];
  /** @type {unknown[]} */
  emitted = [];
  /** @type {Record<string, any>} */
  #exports;

  /**
   * Runs `prepare` and `start` of the plugin in ./build.
   * @param {object} params
   * @param {number[]} prompt
   */
  constructor(params = {}, prompt = []) {
    const { name } = JSON.parse(readFileSync("package.json", "utf8"));
    const module = new WebAssembly.Module(readFileSync(`build/${name}.wasm`));
    const imports = { "logitbox:plugin/host@1.0.0": this.#host() };
    this.#exports = new WebAssembly.Instance(module, imports).exports;
    this.#attempt("prepare");
    const text = Buffer.from(JSON.stringify(params));
    this.#attempt("start", ...this.#give(text), ...this.#give(Uint32Array.from(prompt)), 256);
  }

  draft() {
    const [address, length] = this.#words(this.#call("draft"), 2);
    return this.#words(address, length);
  }

  /** Returns the logits as the plugin left them. */
  step(before = new Float32Array(SIZE)) {
    const [tag, address, length] = this.#attempt("step", ...this.#give(before));
    const isReplace = (tag & 255) === 4;
    const words = Uint32Array.from(this.#words(address, isReplace ? length : 2 * length));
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
    const [tag, count] = this.#attempt("accept", token);
    return [{ hold: count }, { rewind: count }, { stop: true }][tag & 255];
  }

  /** @param {number} count */
  rewind(count) {
    this.#attempt("rewind", count);
  }

  /** Runs `finish`, and returns all that was emitted. */
  finish(reason = "length") {
    this.#call("finish", FINISH_REASONS.indexOf(reason));
    return this.emitted;
  }

  #host() {
    /** @type {(place: number, words: number[]) => void} */
    const put = (place, words) => new Uint32Array(this.#exports.memory.buffer, place).set(words);
    /** @type {Record<string, (a: number, b: number, c: number) => unknown>} */
    const host = {
      "vocab-size": () => SIZE,
      "is-control": (token) => token === END,
      "token-bytes": (token, place) =>
        put(place, this.#give(token === END ? Buffer.from("<end>") : Uint8Array.of(token))),
      "end-tokens": (place) => put(place, this.#give(Uint32Array.of(END))),
      tokenize: (address, length, place) =>
        put(place, [0, ...this.#give(Uint32Array.from(this.#bytes(address, length)))]),
      random: () => {
        if (this.random.length === 0) throw new Error("give the test its numbers in `random`");
        return this.random.shift();
      },
      emit: (address, length) => this.emitted.push(JSON.parse(`${this.#bytes(address, length)}`)),
      log: (address, length) => console.error(`${this.#bytes(address, length)}`),
    };
    return host;
  }

  /** @type {(name: string, ...values: number[]) => number} */
  #call = (name, ...values) => this.#exports[`logitbox:plugin/sampler@1.0.0#${name}`](...values);

  /** @type {(name: string, ...values: number[]) => number[]} */
  #attempt = (name, ...values) => {
    const [tag, ...value] = this.#words(this.#call(name, ...values), 4);
    if (tag & 255) throw new Error(`${this.#bytes(value[0], value[1])}`);
    return value;
  };

  /** @type {(list: Uint8Array | Uint32Array | Float32Array) => number[]} */
  #give = (list) => {
    const address = this.#exports.cabi_realloc(0, 0, 4, list.byteLength);
    const bytes = new Uint8Array(list.buffer, list.byteOffset, list.byteLength);
    this.#bytes(address, bytes.length).set(bytes);
    return [address, list.length];
  };

  /** @type {(address: number, length: number) => Buffer} */
  #bytes = (address, length) => Buffer.from(this.#exports.memory.buffer, address, length);

  /** @type {(address: number, count: number) => number[]} */
  #words = (address, count) => [...new Uint32Array(this.#exports.memory.buffer, address, count)];
}
