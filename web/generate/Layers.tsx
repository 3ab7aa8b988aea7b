import { useLayoutEffect, useState } from "preact/hooks";
import { findModel } from "../api/catalogue.ts";
import { Problem } from "../api/problem.ts";
import type { Candidate, Token } from "../api/types.ts";
import { percent } from "../format.ts";
import { ProblemNote } from "../forms/ProblemNote.tsx";
import { Bar } from "../tokens/Bar.tsx";
import { spell } from "../tokens/spelling.ts";
import { LISTED, readLayers } from "./lens.ts";
import type { Run } from "./run.ts";
import { idsBefore } from "./written.ts";

const PLACES = ["Best", "Second", "Third", "Fourth"];

/** A token's best candidates after each layer. It takes a request for each, so it waits to be asked. */
export function Layers({ run, index, chosen }: { run: Run; index: number; chosen: Token }) {
  const [rows, setRows] = useState<Candidate[][]>([]);
  const [reading, setReading] = useState<AbortController>();
  const [problem, setProblem] = useState<Problem>();
  useLayoutEffect(() => () => reading?.abort(), [reading]);

  const layers = findModel(run.settings.context.model)?.layers;
  const written = idsBefore(run.tokens.peek(), index);
  if (!layers || !written) return null;

  const read = async () => {
    const abort = new AbortController();
    setReading(abort);
    setProblem(undefined);
    try {
      for await (const row of readLayers(run, written, layers, abort.signal)) {
        setRows((rows) => [...rows, row]);
      }
    } catch (error) {
      if (!abort.signal.aborted) setProblem(Problem.from(error));
    }
    setReading((current) => (current === abort ? undefined : current));
  };
  const [label, act] = reading
    ? ["Stop reading layers", () => setReading(undefined)]
    : rows.length
      ? ["Hide the layers", () => setRows([])]
      : ["Show layer by layer", read];
  return (
    <section class="layers" aria-label="Layers" aria-busy={!!reading}>
      <div class="cluster">
        <button type="button" onClick={act}>
          {label}
        </button>
        <p class="hint">
          What the model alone would choose, if it stopped after each of its {layers} layers.
        </p>
      </div>
      <ProblemNote problem={problem} />
      {rows.length > 0 && (
        <table>
          <thead>
            <tr>
              <th scope="col">Layer</th>
              {PLACES.map((place) => (
                <th scope="col" class="best" key={place}>
                  {place}
                </th>
              ))}
              <th scope="col" class="rank">
                Rank of <code title={spell(chosen)}>{spell(chosen)}</code>
              </th>
              <th scope="col" class="share">
                Its probability
              </th>
            </tr>
          </thead>
          <tbody>
            {rows.map((candidates, layer) => (
              <LayerRow key={layer} {...{ layer, candidates, chosen }} />
            ))}
          </tbody>
        </table>
      )}
    </section>
  );
}

function LayerRow(props: { layer: number; candidates: Candidate[]; chosen: Token }) {
  const { layer, candidates, chosen } = props;
  const rank = candidates.findIndex(({ id }) => id === chosen.id);
  return (
    <tr>
      <th scope="row">{layer}</th>
      {candidates.slice(0, PLACES.length).map((candidate) => (
        <td key={candidate.id} class={`best ${candidate.id === chosen.id ? "chosen" : ""}`}>
          <div title={`${spell(candidate)} ${percent(candidate.probability)}`}>
            <code>{spell(candidate)}</code> <span>{percent(candidate.probability)}</span>
          </div>
        </td>
      ))}
      <td class="rank">{rank < 0 ? `>${LISTED}` : rank + 1}</td>
      <td class="share">{rank >= 0 && <Bar probability={candidates[rank].probability} />}</td>
    </tr>
  );
}
