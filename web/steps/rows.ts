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
  for (const [index, { candidates, kept }] of stages.entries()) {
    const previous = fates.at(-1);
    const candidate = candidates.find((listed) => listed.id === id);
    if (candidate) {
      const before = previous?.state === "kept" ? previous.candidate.probability : undefined;
      fates.push({ state: "kept", candidate, before });
    } else if (previous?.state === "removed" || previous?.state === "gone") {
      fates.push({ state: "gone" });
    } else if (candidates.length === kept || wasMasked(id, stages.slice(Math.max(index - 1, 0)))) {
      fates.push({ state: "removed" });
    } else {
      fates.push({ state: "unlisted", atMost: candidates.at(-1)?.probability ?? 1 });
    }
  }
  return fates;
}

/**
 * Whether the second of these stages banned a token, though its list is too short to prove it: it
 * banned some, it changed no logit that can be seen, and this token would have made the list.
 */
function wasMasked(id: number, [before, ...later]: StageView[]): boolean {
  const logitIn = (stage: StageView, id: number) =>
    stage.candidates.find((listed) => listed.id === id)?.logit;
  const [after] = later;
  const logit = logitIn(before, id);
  if (logit === undefined || after.kept === before.kept) return false;
  return (
    after.candidates.some((listed) => listed.logit < logit) &&
    after.candidates.every(
      (listed) => (logitIn(before, listed.id) ?? listed.logit) === listed.logit,
    ) &&
    later.every((stage) => logitIn(stage, id) === undefined)
  );
}

/** The probability that a cut took away, which shows in how much the best token gained. */
export function removedMass(before: StageView, after: StageView): number | undefined {
  if (!CUTS.includes(after.name) || !after.candidates.length) return undefined;
  return 1 - before.candidates[0].probability / after.candidates[0].probability;
}
