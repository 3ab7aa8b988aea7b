// The model that a test supplies, and a sampler's interfaces to it.

import assert from "node:assert/strict";

export const LAYERS = 8;
export const STATE_WIDTH = 4;

/**
 * What is asked of the test's model. A `model` of null is the request's own.
 * @typedef {{ kind: "logits", model: string | null }
 *   | { kind: "layerLogits" | "state", layer: number }} Ask
 * @typedef {(ask: Ask, tokens: number[]) => ArrayLike<number>} Answer
 * @typedef {Record<string, (...values: number[]) => unknown>} Interface
 */

/** What a plugin has declared in `start`. */
export class Declared {
  /** @type {{ model: string | null, prompt: number[] }[]} */
  companions = [];
  /** @type {{ model: string, most: number, minProbability: number } | null} */
  drafter = null;
  /** @type {Ask[]} */
  watched = [];
  /** @type {Record<number, number[]>} The sum of the vectors for each layer. */
  steering = {};
  takenBack = 0;
}

export class Model {
  declared = new Declared();
  /** @type {number[]} */
  generated = [];
  /** The plugin's export that is running. */
  call = "";

  /**
   * @param {import("./vocabulary.mjs").Vocabulary} vocabulary
   * @param {number[]} prompt
   * @param {Answer} [answer]
   */
  constructor(vocabulary, prompt, answer) {
    this.vocabulary = vocabulary;
    this.prompt = prompt;
    /** @type {Answer} */
    this.answer =
      answer ?? (({ kind }) => new Float32Array(kind === "state" ? STATE_WIDTH : vocabulary.size));
  }

  /** @type {(ask: Ask, generated: number[], prompt?: number[]) => Float32Array} */
  ask = (ask, generated, prompt) => {
    const own = this.prompt.slice(0, this.prompt.length - this.declared.takenBack);
    return Float32Array.from(this.answer(ask, [...(prompt ?? own), ...generated]));
  };

  /**
   * @param {import("./memory.mjs").Memory} memory
   * @param {number} sample
   * @returns {Record<string, Interface>}
   */
  interfaces(memory, sample) {
    const declare = () => {
      assert(this.call === "start", `only \`start\` can declare a need, and not \`${this.call}\``);
      return this.declared;
    };
    /** @type {(place: number, ask: Ask, prompt?: number[]) => void} */
    const reply = (place, ask, prompt) => {
      assert(this.call === "step", `only \`step\` can read the model, and not \`${this.call}\``);
      memory.put(place, memory.give(this.ask(ask, this.generated, prompt)));
    };
    return {
      request: {
        "layer-count": () => LAYERS,
        "state-width": () => STATE_WIDTH,
        sample: () => sample,
      },
      companions: {
        follow: (hasModel, name, nameLength, isText, address, length) => {
          assert(length > 0, "a companion's prompt is empty");
          const model = hasModel ? memory.text(name, nameLength) : null;
          const prompt = isText
            ? this.vocabulary.tokenize(memory.bytes(address, length))
            : memory.words(address, length);
          return declare().companions.push({ model, prompt }) - 1;
        },
        logits: (companion, place) => {
          const { model, prompt } = this.declared.companions[companion];
          reply(place, { kind: "logits", model }, prompt);
        },
        "draft-with": (name, length, most, minProbability) => {
          declare().drafter = { model: memory.text(name, length), most, minProbability };
        },
      },
      layers: {
        "watch-state": (layer) => declare().watched.push({ kind: "state", layer: known(layer) }),
        "watch-logits": (layer) =>
          declare().watched.push({ kind: "layerLogits", layer: known(layer) }),
        state: (layer, place) => reply(place, { kind: "state", layer }),
        logits: (layer, place) => reply(place, { kind: "layerLogits", layer }),
      },
      steering: {
        add: (layer, address, length) => {
          const vector = memory.floats(address, length);
          const isValid = length === STATE_WIDTH && vector.every(Number.isFinite);
          assert(isValid, `a steering vector has ${STATE_WIDTH} finite numbers`);
          const { steering } = declare();
          steering[known(layer)] = vector.map((value, at) => value + (steering[layer]?.[at] ?? 0));
        },
      },
      prompt: {
        "take-back": (count) => {
          const total = declare().takenBack + (count >>> 0);
          assert(count === 0 || total < this.prompt.length, "it can't take back all of the prompt");
          this.declared.takenBack = total;
        },
      },
    };
  }
}

/** @param {number} layer */
function known(layer) {
  assert(layer >= 0 && layer < LAYERS, `there is no layer ${layer}`);
  return layer;
}
