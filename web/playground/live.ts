// Keeps one step up to date with the playground's settings. The server does all the arithmetic.

import { signal } from "@preact/signals";
import { post } from "../api/http.ts";
import { Problem } from "../api/problem.ts";
import type { ApiRequest, Step } from "../api/types.ts";
import { chainFields, chainPlaces } from "../chain/chain.ts";
import { type PlacedProblem, place } from "../forms/places.ts";
import { settings } from "../settings/store.ts";
import { bannedIds, parseLogits, renumbered } from "./logits.ts";

/** The server's own words speak of a model, and there is none here. */
const BARRED = new Problem("The playground runs on `/v1/inspect`, which this key may not use.");

export const outcome = signal<{ step: Step; banned: number[] }>();
export const problem = signal<PlacedProblem>();
export const isUpdating = signal(false);

export function playgroundRequest(): ApiRequest {
  const { logits: typed, chain, seed } = settings.playground.value;
  const logits = parseLogits(typed).filter(Number.isFinite);
  return {
    route: "v1/inspect",
    body: { logits, ...chainFields(chain), seed, limit: logits.length },
  };
}

export function report(error: unknown): void {
  const places = ["logits", ...chainPlaces(settings.playground.value.chain)];
  const cause = Problem.from(error);
  problem.value = place(cause.barsInside ? BARRED : cause, places);
}

/** One request is out at a time, so a dragged slider neither floods the server nor gets ahead. */
export async function update(): Promise<void> {
  if (isUpdating.value) return;
  isUpdating.value = true;
  const asked = settings.playground.value;
  try {
    const logits = parseLogits(asked.logits);
    const { steps } = await post<{ steps: Step[] }>(playgroundRequest());
    outcome.value = { step: renumbered(steps[0], logits), banned: bannedIds(logits) };
    problem.value = undefined;
  } catch (error) {
    report(error);
  }
  isUpdating.value = false;
  if (settings.playground.value !== asked) await update();
}
