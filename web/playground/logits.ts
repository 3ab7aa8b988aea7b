// The logits that were typed. JSON has no −inf, so such a token is left out of the request, and the
// others get their own numbers back in the reply.

import { Problem } from "../api/problem.ts";
import type { Step, Token } from "../api/types.ts";
import { parseList } from "../forms/numbers.ts";

const MOST_LOGITS = 100;

export function parseLogits(typed: string): number[] {
  try {
    return checked(typed);
  } catch (error) {
    throw new Problem(Problem.from(error).message, { param: "logits" });
  }
}

function checked(typed: string): number[] {
  const listed = parseList(typed);
  if (!listed.length || listed.length > MOST_LOGITS) {
    throw new Error(`Give from 1 to ${MOST_LOGITS} numbers.`);
  }
  const possible = listed.filter(({ value }) => value !== -Infinity);
  if (!possible.length) throw new Error("Every logit is `-inf`, so no token can be drawn.");
  const huge = possible.find(({ value }) => !Number.isFinite(Math.fround(value)));
  if (huge) {
    throw new Error(`\`${huge.text}\` is out of range. A logit is within ±3.4e38, or \`-inf\`.`);
  }
  return listed.map(({ value }) => value);
}

/** The ids of the tokens that can't be drawn. */
export function bannedIds(logits: number[]): number[] {
  return [...logits.keys()].filter((id) => logits[id] === -Infinity);
}

/** A step on the finite ones of `logits`, with each token's id in the whole list. */
export function renumbered(step: Step, logits: number[]): Step {
  const ids = [...logits.keys()].filter((id) => Number.isFinite(logits[id]));
  const renumber = <T extends Token>(token: T): T => ({ ...token, id: ids[token.id] });
  return {
    ...step,
    chosen: renumber(step.chosen),
    stages: step.stages.map((stage) => ({ ...stage, candidates: stage.candidates.map(renumber) })),
  };
}
