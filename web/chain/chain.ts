// A chain as a whole: adding to it, and its part of a request.

import { Problem } from "../api/problem.ts";
import { valuesOf } from "../forms/params.ts";
import { pluginPlace } from "../forms/places.ts";
import { stage as newStage } from "../settings/defaults.ts";
import type { Stage } from "../settings/shape.ts";
import { bestRank, defaultRank, describe, NATIVE_STAGES } from "./stages.ts";

/** The stage goes where it usually belongs, under an id of its own. */
export function withStage(chain: Stage[], stage: Stage): Stage[] {
  let id = stage.name;
  for (let copy = 2; chain.some((other) => other.id === id); copy++) id = `${stage.name}-${copy}`;
  const next = chain.findIndex((other) => bestRank(other) > bestRank(stage));
  return chain.toSpliced(next < 0 ? chain.length : next, 0, { ...stage, id });
}

export function chainFields(chain: Stage[], hasPreset = false): Record<string, unknown> {
  const fields: Record<string, unknown> = {};
  const plugins = [];
  for (const stage of chain) {
    const { name, id, drafts } = stage;
    const params = describe(stage)?.params;
    if (!params) throw new Problem("Remove this stage to go on.", { plugin: id });
    if (stage.kind === "native") Object.assign(fields, valuesOf(params, drafts));
    else plugins.push({ name, ...(id !== name && { id }), params: valuesOf(params, drafts, id) });
  }
  if (plugins.length) fields.plugins = plugins;
  const ranks = chain.map(defaultRank);
  const isReordered = ranks.some((rank, index) => index > 0 && rank < ranks[index - 1]);
  if (isReordered) fields.order = (hasPreset ? withEveryNative(chain) : chain).map(({ id }) => id);
  return fields;
}

/** An `order` must name each native stage that is on, and a preset can turn on any. */
function withEveryNative(chain: Stage[]): Stage[] {
  return missingNatives(chain).reduce(withStage, chain);
}

export function missingNatives(chain: Stage[]): Stage[] {
  return [...NATIVE_STAGES.keys()]
    .filter((name) => !chain.some(({ id }) => id === name))
    .map((name) => newStage("native", name));
}

export function chainPlaces(chain: Stage[]): string[] {
  return chain.flatMap((stage) => [
    pluginPlace(stage.id),
    ...(describe(stage)?.params ?? []).map(({ name }) =>
      stage.kind === "native" ? name : pluginPlace(stage.id, name),
    ),
  ]);
}
