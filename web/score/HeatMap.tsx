import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Score, ScoredToken } from "../api/types.ts";
import { decimal, percent, whole } from "../format.ts";
import { bringIntoView } from "../scroll.ts";
import { ShadeLegend, shadeOf } from "../tokens/Shades.tsx";
import { spell } from "../tokens/spelling.ts";
import { Alternatives } from "./Alternatives.tsx";

const MEASURES = { Total: "total_logprob", Mean: "mean_logprob" } as const;

const seen = new WeakSet<Score[]>();

interface Props {
  scores: Score[];
  /** Why they are old, if they are. */
  staleness?: string;
}

export function HeatMap({ scores, staleness }: Props) {
  const [selected, select] = useState<ScoredToken>();
  const card = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    // Not on a return to this view, where the form should show.
    if (!seen.has(scores)) bringIntoView(card.current);
    seen.add(scores);
  }, [scores]);
  return (
    <section class={`card ${staleness ? "stale" : ""}`} aria-label="Scores" ref={card}>
      <header>
        <h2>Scores</h2>
        <ShadeLegend />
      </header>
      {staleness && (
        <p class="notice" role="status">
          {staleness}
        </p>
      )}
      <ol class="scores">
        {scores.map((score, index) => (
          <li key={index}>
            <div class="heat">
              {score.tokens.map((token) => (
                <button
                  type="button"
                  key={token.pos}
                  data-shade={shadeOf(token.prob)}
                  aria-expanded={token === selected}
                  onClick={() => select(token === selected ? undefined : token)}
                >
                  <code>{spell(token)}</code>
                  <span>{percent(token.prob)}</span>
                  <span>rank {whole(token.vocab_rank)}</span>
                </button>
              ))}
            </div>
            <dl>
              {Object.entries(MEASURES).map(([title, measure]) => {
                const rank = 1 + scores.filter((other) => other[measure] > score[measure]).length;
                return (
                  <div key={title} class={rank === 1 ? "best" : ""}>
                    <dt>{title}</dt>
                    <dd class="measure">{decimal(score[measure])}</dd>
                    <dd class="rank">
                      {rank} of {scores.length}
                    </dd>
                  </div>
                );
              })}
            </dl>
            {selected && score.tokens.includes(selected) && <Alternatives token={selected} />}
          </li>
        ))}
      </ol>
      <p class="hint">
        Pick a token to see what the model expected there. The total is the log of the whole text's
        probability, so it favours short texts. The mean is per token, and compares texts of any
        length.
      </p>
    </section>
  );
}
