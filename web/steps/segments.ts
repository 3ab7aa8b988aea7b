import type { Step, Token } from "../api/types.ts";

export interface Segment {
  /** Absent for a pool of the tokens that weren't listed. */
  token?: Token;
  width: number;
  holdsChosen?: boolean;
}

/**
 * The last stage's probabilities end to end in id order, as the draw meets them.
 *
 * Where the unlisted tokens lie is unknown, so they are pooled such that the draw still falls on
 * the chosen token.
 */
export function segmentsOf({ stages, chosen, draw }: Step): Segment[] {
  const { candidates, kept } = stages[stages.length - 1];
  const listed = candidates
    .toSorted((a, b) => a.id - b.id)
    .map((token) => ({ token, width: token.probability, holdsChosen: token.id === chosen.id }));
  if (candidates.length === kept) return listed;

  const sum = (segments: Segment[]) => segments.reduce((total, { width }) => total + width, 0);
  const pool = Math.max(0, 1 - sum(listed));
  const earlier = listed.filter(({ token }) => token.id < chosen.id);
  const own = listed.find(({ holdsChosen }) => holdsChosen);
  if (!own)
    return [...earlier, { width: pool, holdsChosen: true }, ...listed.slice(earlier.length)];
  const first = Math.min(pool, Math.max(0, draw - sum(earlier) - own.width / 2));
  return [{ width: first }, ...listed, { width: pool - first }];
}
