// Where on a form a problem is shown.

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Problem } from "../api/problem.ts";

export interface PlacedProblem {
  problem: Problem;
  place: string;
}

/** Beside the form's button, for a problem that no field can answer for. */
export const GENERAL = "general";

export const ShownProblem = createContext<PlacedProblem | undefined>(undefined);

export function useProblemAt(place: string): Problem | undefined {
  const shown = useContext(ShownProblem);
  return shown?.place === place ? shown.problem : undefined;
}

/** The place of a plugin's card, or of one of its params. A request's own field is its name. */
export function pluginPlace(id: string, param?: string): string {
  return JSON.stringify([id, param]);
}

/** Picks the most exact of the form's places. */
export function place(problem: Problem, places: string[]): PlacedProblem {
  const { plugin, param, code } = problem.details;
  // A path such as `messages[1].role` falls back to `messages[1]`, and then to `messages`.
  const fields = param ? [param, param.split(/[./]/)[0], param.split(/[.[/]/)[0]] : [];
  const wanted = plugin
    ? [...fields.map((field) => pluginPlace(plugin, field)), pluginPlace(plugin)]
    : fields;
  if (code === "context_overflow") wanted.push("prompt", "messages");
  if (code === "unknown_model" || code === "model_unavailable") wanted.push("model");
  return { problem, place: wanted.find((one) => places.includes(one)) ?? GENERAL };
}
