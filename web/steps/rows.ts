// Follows each token through the stages of a step. A stage lists only its best candidates.

import type { Candidate, StageView, Step, Token } from "../api/types.ts";
import { CUTS } from "../chain/stages.ts";

export type Fate =
  | { state: "kept"; candidate: Candidate; before?: number }
  | { state: "removed" }
  /** An earlier stage removed it. */
  | { state: "gone" }
  /** Removed, or less probable than those listed: the reply doesn't tell which. */
  | { state: "unlisted"; atMost: number };

export interface Row {
  token: Token;
  fates: Fate[];
}

/** The `best` of each stage and the chosen token, by when they first appear. */
export function rowsOf({ stages, chosen }: Step, best: number): Row[] {
  const tokens = [...stages.flatMap(({ candidates }) => candidates.slice(0, best)), chosen];
  const distinct = new Map(tokens.map((token) => [token.id, token]));
  return [...distinct.values()].map((token) => ({ token, fates: fatesOf(token, stages) }));
}

function fatesOf({ id }: Token, stages: StageView[]): Fate[] {
  const fates: Fate[] = [];
  for (const { candidates, kept } of stages) {
    const previous = fates.at(-1);
    const candidate = candidates.find((listed) => listed.id === id);
    if (candidate) {
      const before = previous?.state === "kept" ? previous.candidate.probability : undefined;
      fates.push({ state: "kept", candidate, before });
    } else if (previous?.state === "removed" || previous?.state === "gone") {
      fates.push({ state: "gone" });
    } else if (candidates.length === kept) {
      fates.push({ state: "removed" });
    } else {
      fates.push({ state: "unlisted", atMost: candidates.at(-1)?.probability ?? 1 });
    }
  }
  return fates;
}

/** The probability that a cut took away, which shows in how much the best token gained. */
export function removedMass(before: StageView, after: StageView): number | undefined {
  if (!CUTS.includes(after.name) || !after.candidates.length) return undefined;
  return 1 - before.candidates[0].probability / after.candidates[0].probability;
}
