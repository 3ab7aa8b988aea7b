import type { Step } from "../api/types.ts";
import { count, percent } from "../format.ts";
import { spell } from "../tokens/spelling.ts";
import { segmentsOf } from "./segments.ts";

export function DrawStrip({ step }: { step: Step }) {
  const { stages, draw, chosen } = step;
  const name = <code>{spell(chosen)}</code>;
  const { kept, candidates } = stages[stages.length - 1];
  const unlisted = kept - candidates.length;
  return (
    <figure class="draw">
      <figcaption>
        The draw <b>{draw.toFixed(3)}</b> fell on {name}
      </figcaption>
      <div class="strip" aria-hidden="true">
        {segmentsOf(step).map(({ token, width, holdsChosen }, index) => (
          <div
            key={token ? token.id : `pool ${index}`}
            class={`${token ? "" : "pool"} ${holdsChosen ? "chosen" : ""}`}
            style={{ width: `${100 * width}%` }}
            title={`${token ? spell(token) : "Other tokens"} ${percent(width)}`}
          >
            {token && <span>{spell(token)}</span>}
          </div>
        ))}
        <i class="needle" style={{ left: `${100 * draw}%` }} />
      </div>
      <p class="hint">
        The final probabilities lie end to end from 0 to 1, in id order.
        {unlisted > 0 &&
          ` The hatched part pools ${count(unlisted, "rarer token")}, so positions are approximate.`}
      </p>
    </figure>
  );
}
