import { signal } from "@preact/signals";
import { get } from "./http.ts";
import { keyIsWanted } from "./key.ts";
import { Problem } from "./problem.ts";
import type { Model, ModelEntry, Plugin } from "./types.ts";

/** What the server offers to this key. The first model is its default. */
export const catalogue = signal<{ models: Model[]; plugins: Plugin[] }>();
export const catalogueProblem = signal<Problem>();

export async function loadCatalogue(): Promise<void> {
  try {
    const [{ data }, { plugins }] = await Promise.all([
      get<{ data: ModelEntry[] }>("v1/models"),
      get<{ plugins: Plugin[] }>("v1/plugins"),
    ]);
    catalogue.value = { models: data.map(modelOf), plugins };
    catalogueProblem.value = undefined;
    keyIsWanted.value = false;
  } catch (error) {
    catalogueProblem.value = Problem.from(error);
  }
}

function modelOf({ id, preset_of, meta }: ModelEntry): Model {
  return { name: id, presetOf: preset_of ?? undefined, layers: meta?.n_layer ?? undefined };
}

/** No name stands for the default model. */
export function findModel(name: string): Model | undefined {
  return catalogue.value?.models.find((model) => !name || model.name === name);
}

export function findPlugin(name: string): Plugin | undefined {
  return catalogue.value?.plugins.find((plugin) => plugin.name === name);
}
