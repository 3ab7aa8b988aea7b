// What each stage of a chain is and takes.

import { findPlugin } from "../api/catalogue.ts";
import type { Param } from "../forms/params.ts";
import { paramsOf } from "../forms/schema.ts";
import type { Stage } from "../settings/shape.ts";

interface StageKind {
  description: string;
  params: Param[];
}

function dial(name: string, off: number, max: number, step: number, description: string) {
  const kind = step === 1 ? "integer" : "number";
  const param: Param = { name, kind, placeholder: String(off), slider: { min: 0, max, step } };
  return [name, { description, params: [param] }] as [string, StageKind];
}

const BEFORE_PLUGINS = new Map<string, StageKind>()
  .set("logit_bias", {
    description: "Adds a number to the logit of each token id.",
    params: [{ name: "logit_bias", label: "biases", kind: "json", placeholder: '{"504": -5}' }],
  })
  .set("penalties", {
    description: "Lowers tokens that were seen lately.",
    params: [
      { name: "repeat_penalty", kind: "number", placeholder: "1", min: 0 },
      { name: "frequency_penalty", kind: "number", placeholder: "0" },
      { name: "presence_penalty", kind: "number", placeholder: "0" },
      { name: "repeat_last_n", kind: "integer", placeholder: "64", min: 0 },
    ],
  });

const AFTER_PLUGINS = new Map([
  dial("temperature", 1, 3, 0.05, "Below 1 sharpens, above 1 flattens. 0 is greedy."),
  dial("top_k", 0, 100, 1, "Keeps this many tokens. 0 is off."),
  dial("top_p", 1, 1, 0.01, "Keeps the fewest that reach this sum. 1 is off."),
  dial("min_p", 0, 1, 0.01, "Keeps those with this share of the best. 0 is off."),
]);

export const NATIVE_STAGES = new Map([...BEFORE_PLUGINS, ...AFTER_PLUGINS]);

/** The stages that only ban, and leave the odds between the other tokens as they were. */
export const CUTS = ["top_k", "top_p", "min_p"];

/** Undefined for a stage from a link, if this server or key lacks it. */
export function describe({ kind, name }: Stage): StageKind | undefined {
  if (kind === "native") return NATIVE_STAGES.get(name);
  const plugin = findPlugin(name);
  return plugin && { description: plugin.description, params: paramsOf(plugin.params_schema) };
}

/** Sorts as the server does without an `order`. */
export function defaultRank({ kind, name }: Stage): number {
  return kind === "native" ? [...NATIVE_STAGES.keys()].indexOf(name) : BEFORE_PLUGINS.size - 0.5;
}

/** They steer by the token that is drawn, so no stage should change the odds after them. */
const LAST = ["adaptive-p", "mirostat"];

/** Sorts as the stages work best. */
export function bestRank(stage: Stage): number {
  return stage.kind === "plugin" && LAST.includes(stage.name) ? Infinity : defaultRank(stage);
}
