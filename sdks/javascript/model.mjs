// What a sampler can ask of the model itself. It declares each need in `start`, and reads in `step`.
// Each need is a power, which the operator must give. A negative layer counts from the end.

import { imports } from "./imports.mjs";
import { PluginError } from "./plugin.mjs";

/** Which of the request's `n` samples this is, from 0. Not for `prepare`. */
export const sample = () => imports.request.sample();

/** The model's blocks. Layer 0 is the output of the first. */
export const layerCount = () => imports.request.layerCount();

/** The numbers in one layer's state. */
export const stateWidth = () => imports.request.stateWidth();

/**
 * Adds `vector` to a layer's output at every position, the prompt's too.
 * @param {number} layer
 * @param {Iterable<number>} vector
 */
export function steer(layer, vector) {
  imports.steering.add(fromStart(layer), Float32Array.from(vector));
}

/**
 * Takes back the prompt's last `count` tokens. The generated text must then begin with their bytes,
 * which the client isn't sent again. The plugin's own `Sequence` keeps them.
 * @param {number} count
 */
export function takeBack(count) {
  imports.prompt.takeBack(count);
}

/**
 * Has another model guess up to `most` tokens, ending with one below `minProbability`.
 * @param {string} model
 * @param {number} most
 */
export function draftWith(model, most, minProbability = 0) {
  imports.companions.draftWith(model, most, minProbability);
}

/** Another context, which is given every generated token and follows every rewind. */
export class Companion {
  /**
   * @param {string | Iterable<number>} prompt A text is read as a client's raw prompt is.
   * @param {string} [model] Without it, the request's own.
   */
  constructor(prompt, model) {
    /** @type {import("./imports.mjs").Opening} */
    const opening =
      typeof prompt === "string"
        ? { tag: "text", val: prompt }
        : { tag: "tokens", val: Uint32Array.from(prompt) };
    this.number = imports.companions.follow(model, opening);
  }

  /** Its raw logits for the token that is about to be drawn. */
  logits() {
    return new Float32Array(imports.companions.logits(this.number));
  }
}

/** A layer's output at the newest token. */
export class LayerState {
  /** @param {number} layer */
  constructor(layer) {
    this.layer = fromStart(layer);
    imports.layers.watchState(this.layer);
  }

  read() {
    return new Float32Array(imports.layers.state(this.layer));
  }
}

/** A layer's output at the newest token, through the model's final norm and head. */
export class LayerLogits {
  /** @param {number} layer */
  constructor(layer) {
    this.layer = fromStart(layer);
    imports.layers.watchLogits(this.layer);
  }

  read() {
    return new Float32Array(imports.layers.logits(this.layer));
  }
}

/** @param {number} layer */
function fromStart(layer) {
  const count = layerCount();
  if (Number.isInteger(layer) && -count <= layer && layer < count) return (layer + count) % count;
  throw new PluginError(`layer ${layer} is not from ${-count} to ${count - 1}`);
}
