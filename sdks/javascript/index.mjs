// Try a logitbox sampler in JavaScript. It is interpreted, so a loop over the logits is slow.

export { host, vocab } from "./host.mjs";
export * as model from "./model.mjs";
export { BANNED, Plugin, PluginError, softmax } from "./plugin.mjs";
export { Branch, Search } from "./search.mjs";
export { Forced, Sequence } from "./sequence.mjs";

/** @typedef {import("./plugin.mjs").Verdict} Verdict */
/** @typedef {import("./search.mjs").Choice} Choice */
/** @typedef {import("./search.mjs").BranchState} BranchState */
