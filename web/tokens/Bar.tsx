import { percent } from "../format.ts";

/** A probability. A tick marks what it was `before`, where that differs. */
export function Bar({ probability, before }: { probability: number; before?: number }) {
  const hasMoved = before !== undefined && Math.abs(before - probability) > 0.005;
  return (
    <div class="bar">
      <div class="track">
        <div class="fill" style={{ width: `${100 * probability}%` }} />
        {hasMoved && <div class="tick" style={{ left: `${100 * before}%` }} />}
      </div>
      <span class="value">{percent(probability)}</span>
    </div>
  );
}
