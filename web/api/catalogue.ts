import { signal } from "@preact/signals";
import { get } from "./http.ts";
import { keyIsWanted } from "./key.ts";
import { Problem } from "./problem.ts";
import type { Plugin } from "./types.ts";

/** What the server offers to this key. The first model is its default. */
export const catalogue = signal<{ models: string[]; plugins: Plugin[] }>();
export const catalogueProblem = signal<Problem>();

export async function loadCatalogue(): Promise<void> {
  try {
    const [{ data }, { plugins }] = await Promise.all([
      get<{ data: { id: string }[] }>("v1/models"),
      get<{ plugins: Plugin[] }>("v1/plugins"),
    ]);
    catalogue.value = { models: data.map(({ id }) => id), plugins };
    catalogueProblem.value = undefined;
    keyIsWanted.value = false;
  } catch (error) {
    catalogueProblem.value = Problem.from(error);
  }
}

export function findPlugin(name: string): Plugin | undefined {
  return catalogue.value?.plugins.find((plugin) => plugin.name === name);
}
