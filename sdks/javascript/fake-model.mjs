// A sampler's interfaces to the model that a test supplies.

import { vocab } from "./host.mjs";

/**
 * Each answer is for what follows `tokens`.
 * @typedef {object} Model
 * @property {number} layerCount
 * @property {number} stateWidth
 * @property {(tokens: number[], name?: string) => ArrayLike<number>} logits For companions and branches.
 * @property {(tokens: number[], layer: number) => ArrayLike<number>} layerLogits
 * @property {(tokens: number[], layer: number) => ArrayLike<number>} layerState
 */

/** What the test left out answers with zeros. @type {(given: Partial<Model>) => Model} */
export function completed({ layerCount = 8, stateWidth = 4, ...given }) {
  const logits = () => new Float32Array(vocab.size());
  const layerState = () => new Float32Array(stateWidth);
  return { layerCount, stateWidth, logits, layerLogits: logits, layerState, ...given };
}

/**
 * @param {Model} model
 * @param {number} sample
 * @param {() => import("./sequence.mjs").Sequence} sequence
 */
export function fakeModel(model, sample, sequence) {
  const declared = {
    /** @type {{ model?: string, prompt: number[] }[]} */
    companions: [],
    /** @type {{ model: string, most: number, minProbability: number } | undefined} */
    drafter: undefined,
    /** @type {{ layer: number, vector: number[] }[]} */
    steering: [],
    takenBack: 0,
  };
  const tokens = () => {
    const { prompt, generated } = sequence();
    return [...prompt.slice(0, prompt.length - declared.takenBack), ...generated];
  };
  /** @type {Omit<import("./imports.mjs").Imports, "host" | "branches">} */
  const interfaces = {
    request: {
      layerCount: () => model.layerCount,
      stateWidth: () => model.stateWidth,
      sample: () => sample,
    },
    companions: {
      follow(model, { val }) {
        const prompt = typeof val === "string" ? vocab.tokenize(val) : [...val];
        return declared.companions.push({ model, prompt }) - 1;
      },
      logits(companion) {
        const own = declared.companions[companion];
        return model.logits([...own.prompt, ...sequence().generated], own.model);
      },
      draftWith(model, most, minProbability) {
        declared.drafter = { model, most, minProbability };
      },
    },
    layers: {
      watchState() {},
      watchLogits() {},
      state: (layer) => model.layerState(tokens(), layer),
      logits: (layer) => model.layerLogits(tokens(), layer),
    },
    steering: {
      add(layer, vector) {
        if (vector.length !== model.stateWidth) throw new Error("give `stateWidth` numbers");
        declared.steering.push({ layer, vector: [...vector] });
      },
    },
    prompt: {
      takeBack(count) {
        declared.takenBack += count;
      },
    },
  };
  return { declared, interfaces };
}
