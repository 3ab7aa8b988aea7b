// The interfaces that a plugin imports: the server's, or a test's.

/**
 * @typedef {object} Host
 * @property {() => number} vocabSize
 * @property {(token: number) => Uint8Array} tokenBytes
 * @property {(token: number) => boolean} isControl
 * @property {() => Iterable<number>} endTokens
 * @property {(text: string) => Iterable<number>} tokenize
 * @property {() => number} random
 * @property {(json: string) => void} emit
 * @property {(message: string) => void} log
 */

/** @typedef {{ tag: "tokens", val: Uint32Array } | { tag: "text", val: string }} Opening */
/** @typedef {import("./search.mjs").Choice} Choice */

/**
 * @typedef {object} Companions
 * @property {(model: string | undefined, opening: Opening) => number} follow
 * @property {(companion: number) => ArrayLike<number>} logits
 * @property {(model: string, most: number, minProbability: number) => void} draftWith
 */

/**
 * @typedef {object} Layers
 * @property {(layer: number) => void} watchState
 * @property {(layer: number) => void} watchLogits
 * @property {(layer: number) => ArrayLike<number>} state
 * @property {(layer: number) => ArrayLike<number>} logits
 */

/**
 * @typedef {object} Branches
 * @property {(branch: number) => number} fork
 * @property {(branch: number) => void} discard
 * @property {(branches: Uint32Array) => void} advance
 * @property {(branch: number, count: number) => Choice[]} best
 * @property {(branch: number, number?: number) => Choice | undefined} draw
 * @property {(branch: number) => number} allowedMass
 * @property {(branch: number) => boolean} mayEnd
 * @property {(branch: number, token: number) => boolean} extend
 * @property {(branch: number, length: number) => void} cut
 * @property {(branch: number, sample: number) => void} reseed
 * @property {(branch: number) => import("./search.mjs").BranchState} inspect
 * @property {(branch: number) => Iterable<number>} tokens
 * @property {() => void} commitShared
 * @property {(branch: number) => void} commit
 */

/**
 * @typedef {object} Imports
 * @property {Host} host
 * @property {{ layerCount(): number, stateWidth(): number, sample(): number }} request
 * @property {Companions} companions
 * @property {Layers} layers
 * @property {{ add(layer: number, vector: Float32Array): void }} steering
 * @property {{ takeBack(count: number): void }} prompt
 * @property {Branches} branches
 */

export const imports = /** @type {Imports} */ ({});
