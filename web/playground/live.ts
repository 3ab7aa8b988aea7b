// Keeps one step up to date with the playground's settings. The server does all the arithmetic.

import { signal } from "@preact/signals";
import { post } from "../api/http.ts";
import { Problem } from "../api/problem.ts";
import type { ApiRequest, Step } from "../api/types.ts";
import { chainFields, chainPlaces } from "../chain/chain.ts";
import { type PlacedProblem, place } from "../forms/places.ts";
import { settings } from "../settings/store.ts";

const MOST_LOGITS = 100;
/** The server's own words speak of a model, and there is none here. */
const BARRED = new Problem("The playground runs on `/v1/inspect`, which this key may not use.");

export const step = signal<Step>();
export const problem = signal<PlacedProblem>();
export const isUpdating = signal(false);

export function playgroundRequest(): ApiRequest {
  const { logits: typed, chain, seed } = settings.playground.value;
  const logits = parseLogits(typed);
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
    step.value = (await post<{ steps: Step[] }>(playgroundRequest())).steps[0];
    problem.value = undefined;
  } catch (error) {
    report(error);
  }
  isUpdating.value = false;
  if (settings.playground.value !== asked) await update();
}

function parseLogits(typed: string): number[] {
  const refuse = (message: string) => new Problem(message, { param: "logits" });
  const words = typed.replaceAll("−", "-").match(/[^\s,[\]]+/g) ?? [];
  if (!words.length || words.length > MOST_LOGITS) {
    throw refuse(`Give from 1 to ${MOST_LOGITS} numbers.`);
  }
  const stray = words.find((word) => Number.isNaN(Number(word)));
  if (stray) throw refuse(`\`${stray}\` is not a number.`);
  const huge = words.find((word) => !Number.isFinite(Math.fround(Number(word))));
  if (huge) throw refuse(`\`${huge}\` is out of range. A logit is a 32-bit float, within ±3.4e38.`);
  return words.map(Number);
}
