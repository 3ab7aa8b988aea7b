// A preset's settings hold only where a request has none, so the page's own defaults give way.

import { catalogue } from "../api/catalogue.ts";
import type { Model } from "../api/types.ts";
import { DEFAULT_GENERATE } from "./defaults.ts";
import { same } from "./revert.ts";
import type { Context, Drafts, GenerateSettings, Stage } from "./shape.ts";
import { settings } from "./store.ts";

export function findPreset(name: string): Model | undefined {
  return catalogue.value?.models.find((model) => model.name === name && model.presetOf);
}

/** Choosing a preset empties the fields that are at the page's defaults. Leaving it fills them. */
export function setGenerateContext(context: Context): void {
  const earlier = settings.generate.value;
  const [hadPreset, hasPreset] = [earlier.context, context].map(({ model }) => !!findPreset(model));
  const adapt = hadPreset === hasPreset ? undefined : hasPreset ? withoutDefaults : withDefaults;
  const chain = adapt ? earlier.chain.map(adapt) : earlier.chain;
  settings.generate.value = { ...earlier, context, chain };
}

export function yieldingToPreset(wanted: GenerateSettings): GenerateSettings {
  if (!findPreset(wanted.context.model)) return wanted;
  return { ...wanted, chain: wanted.chain.map(withoutDefaults) };
}

function defaultsOf({ kind, id }: Stage): Drafts | undefined {
  return DEFAULT_GENERATE.chain.find((stage) => stage.kind === kind && stage.id === id)?.drafts;
}

function withoutDefaults(stage: Stage): Stage {
  return same(stage.drafts, defaultsOf(stage)) ? { ...stage, drafts: {} } : stage;
}

function withDefaults(stage: Stage): Stage {
  return { ...stage, drafts: { ...defaultsOf(stage), ...stage.drafts } };
}
