import { computed, signal } from "@preact/signals";
import { post } from "../api/http.ts";
import { Problem } from "../api/problem.ts";
import type { ApiRequest, Score } from "../api/types.ts";
import { contextFields, contextPlaces } from "../forms/context.ts";
import { type PlacedProblem, place } from "../forms/places.ts";
import { settings } from "../settings/store.ts";

export const scores = signal<Score[]>();
export const problem = signal<PlacedProblem>();
export const isScoring = signal(false);

/** The request that the scores answer, as JSON. */
const scored = signal("");
export const isStale = computed(() => scored.value !== JSON.stringify(scoreRequest()));

settings.score.subscribe(() => {
  problem.value = undefined;
});

export const continuationPlace = (index: number) => `continuations[${index}]`;

export function scoreRequest(): ApiRequest {
  const { context, continuations } = settings.score.value;
  return { route: "v1/score", body: { ...contextFields(context), continuations } };
}

export async function score(): Promise<void> {
  if (isScoring.value) return;
  isScoring.value = true;
  problem.value = undefined;
  try {
    const request = scoreRequest();
    scores.value = (await post<{ results: Score[] }>(request)).results;
    scored.value = JSON.stringify(request);
  } catch (error) {
    const { context, continuations } = settings.score.value;
    const places = continuations.map((_, index) => continuationPlace(index));
    problem.value = place(Problem.from(error), [...places, ...contextPlaces(context)]);
    scores.value = undefined;
  }
  isScoring.value = false;
}
