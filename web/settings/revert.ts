// Takes one change out of settings that may have been edited since.

export function same(a: unknown, b: unknown): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

/** `now`, without the change from `before` to `after`. Where both touched a value, `before` wins. */
export function revert(before: unknown, after: unknown, now: unknown): unknown {
  if (same(now, after)) return before;
  if (same(before, after)) return now;
  if (Array.isArray(before) && Array.isArray(after) && Array.isArray(now)) {
    const index = before.findIndex((row, at) => !same(row, after[at]));
    const removedOneRow = index >= 0 && same(before.toSpliced(index, 1), after);
    return removedOneRow ? now.toSpliced(index, 0, before[index]) : before;
  }
  if (!isRecord(before) || !isRecord(after) || !isRecord(now)) return before;
  const entries = Object.keys({ ...before, ...now }).map((name) => [
    name,
    revert(before[name], after[name], now[name]),
  ]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}
