// Which box of the Score form a problem belongs to.

import type { Problem } from "../api/problem.ts";
import { contextFields, contextPlaces } from "../forms/context.ts";
import { GENERAL, type PlacedProblem, place } from "../forms/places.ts";
import { same } from "../settings/revert.ts";
import type { ScoreSettings } from "../settings/shape.ts";

export const continuationPlace = (index: number) => `continuations[${index}]`;

/** The form may have been edited since it `asked`, so a row is followed by its text. */
export function blame(problem: Problem, asked: ScoreSettings, now: ScoreSettings): PlacedProblem {
  const index = continuationAtFault(problem, asked);
  if (index < 0) {
    const isUnchanged = same(contextFields(asked.context), contextFields(now.context));
    return place(problem, isUnchanged ? contextPlaces(now.context) : []);
  }
  const row = now.continuations.indexOf(asked.continuations[index]);
  return { problem, place: row < 0 ? GENERAL : continuationPlace(row) };
}

/** -1 where none is. */
function continuationAtFault({ details }: Problem, asked: ScoreSettings): number {
  const { context, continuations } = asked;
  const named = continuations.findIndex((_, index) => details.param === continuationPlace(index));
  if (named >= 0 || details.code !== "context_overflow") return named;
  // The context and a continuation overflow the window together. The longer is the one to cut.
  const sizes = continuations.map(sizeOf);
  const longest = Math.max(...sizes);
  const { mode, prompt, messages, prefill } = context;
  const texts = mode === "prompt" ? [prompt] : [...messages.map(({ content }) => content), prefill];
  return longest > sizeOf(texts.join("")) ? sizes.indexOf(longest) : -1;
}

/** Across scripts, bytes are nearer to tokens than characters are. */
function sizeOf(text: string): number {
  return new TextEncoder().encode(text).length;
}
