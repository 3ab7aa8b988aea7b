import { batch, computed, signal } from "@preact/signals";
import { post } from "../api/http.ts";
import { key } from "../api/key.ts";
import { Problem } from "../api/problem.ts";
import type { ApiRequest, Score } from "../api/types.ts";
import { contextFields } from "../forms/context.ts";
import type { PlacedProblem } from "../forms/places.ts";
import { same } from "../settings/revert.ts";
import { settings } from "../settings/store.ts";
import { blame } from "./blame.ts";

/** The last scores that came, and the request that they answer. */
export const result = signal<{ request: ApiRequest; scores: Score[] }>();
export const problem = signal<PlacedProblem>();
const pending = signal<{ request: ApiRequest; control: AbortController }>();
export const isScoring = computed(() => !!pending.value);

/** Why the scores on screen are old, if they are. */
export const staleness = computed(() => {
  if (isScoring.value) return "These scores are old. New ones are on their way.";
  if (problem.value) return "These scores are old. The last request failed.";
  if (same(result.value?.request, scoreRequest())) return undefined;
  return "These scores are old. The input has changed, so score again.";
});

// A problem is about the settings and the key as they were.
for (const cause of [settings.score, key]) {
  cause.subscribe(() => {
    problem.value = undefined;
  });
}

export function scoreRequest(): ApiRequest {
  const { context, continuations } = settings.score.value;
  return { route: "v1/score", body: { ...contextFields(context), continuations } };
}

/** Takes the place of a request that is still out, unless it would ask the same. */
export async function score(): Promise<void> {
  const [asked, request, control] = [settings.score.value, scoreRequest(), new AbortController()];
  if (same(request, pending.value?.request)) return;
  batch(() => {
    stop();
    pending.value = { request, control };
    problem.value = undefined;
  });
  try {
    const { results } = await post<{ results: Score[] }>(request, control.signal);
    result.value = { request, scores: results };
  } catch (error) {
    if (control.signal.aborted) return;
    problem.value = blame(Problem.from(error), asked, settings.score.value);
  }
  pending.value = undefined;
}

export function stop(): void {
  pending.value?.control.abort();
  pending.value = undefined;
}
