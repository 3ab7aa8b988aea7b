import type { Step, Token } from "../api/types.ts";
import { NATIVE_STAGES } from "../chain/stages.ts";

/**
 * Whether the step proves that every plugin kept a token, so that the server will take it as forced.
 *
 * A native stage can't block a branch. But a plugin after it has yet to judge a token that it cut.
 */
export function isBranchable({ id }: Token, { stages, chosen }: Step): boolean {
  if (id === chosen.id) return false;
  const last = stages.findLastIndex(({ name }, index) => index > 0 && !NATIVE_STAGES.has(name));
  if (last < 0) return true;
  // No stage brings a token back, so two with equal counts kept the same ones. `raw` has them all.
  return stages.some(
    ({ kept, candidates }, index) =>
      (index >= last || kept === stages[last].kept) &&
      (index === 0 || candidates.some((listed) => listed.id === id)),
  );
}
