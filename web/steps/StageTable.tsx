import type { ComponentChildren } from "preact";
import type { StageView, Step } from "../api/types.ts";
import { decimal, percent, whole } from "../format.ts";
import { Icon } from "../shell/Icon.tsx";
import { Bar } from "../tokens/Bar.tsx";
import { spell } from "../tokens/spelling.ts";
import { type Fate, type Row, removedMass } from "./rows.ts";
import { Scroller } from "./Scroller.tsx";

interface Props {
  step: Step;
  rows: Row[];
  /** The heading of each row but the chosen token's. */
  label?: (row: Row) => ComponentChildren;
  showsLogits?: boolean;
}

/** A row for each token, and a column for each stage. */
export function StageTable({ step: { stages, chosen }, rows, label, showsLogits }: Props) {
  return (
    <>
      <Scroller stages={stages.length}>
        <table class="stages">
          <thead>
            <tr>
              <th scope="col">Token</th>
              {stages.map((stage, index) => (
                <StageHeading
                  key={index}
                  stage={stage}
                  before={stages[index - 1]}
                  isFinal={index === stages.length - 1}
                />
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row) => {
              const { id } = row.token;
              const isChosen = id === chosen.id;
              return (
                <tr key={id} data-id={id} class={isChosen ? "chosen" : ""}>
                  <th scope="row" title={`Token ${id}`}>
                    {(!isChosen && label?.(row)) || (
                      <span class="candidate">
                        <code>{spell(row.token)}</code>
                        {isChosen && <Icon name="check" />}
                        {isChosen && <span class="unseen">chosen</span>}
                      </span>
                    )}
                  </th>
                  {row.fates.map((fate, index) => (
                    <Cell key={index} {...{ fate, showsLogits }} />
                  ))}
                </tr>
              );
            })}
          </tbody>
        </table>
      </Scroller>
      <p class="hint">
        Each column is renormalised over the tokens that its stage kept, and a tick marks the value
        before it. A stage that is off has no column.
      </p>
    </>
  );
}

function StageHeading(props: { stage: StageView; before?: StageView; isFinal: boolean }) {
  const { stage, before, isFinal } = props;
  const removed = before ? before.kept - stage.kept : 0;
  const mass = before && removedMass(before, stage);
  return (
    <th scope="col">
      <div class="name">
        <b>{stage.name}</b> {isFinal && <span class="tag">final</span>}
      </div>
      <div class="kept">{whole(stage.kept)} kept</div>
      <div class="entropy">entropy {decimal(stage.entropy)}</div>
      {removed > 0 && (
        <div class="loss">
          {whole(removed)} removed{mass !== undefined && <span> ({percent(mass)})</span>}
        </div>
      )}
    </th>
  );
}

function Cell({ fate, showsLogits }: { fate: Fate; showsLogits?: boolean }) {
  switch (fate.state) {
    case "kept": {
      const logit = `logit ${decimal(fate.candidate.logit)}`;
      return (
        <td title={logit}>
          <Bar probability={fate.candidate.probability} before={fate.before} />
          {showsLogits && <div class="logit">{logit}</div>}
        </td>
      );
    }
    case "removed":
      return (
        <td class="removed">
          <Icon name="remove" /> removed
        </td>
      );
    case "gone":
      return (
        <td class="gone">
          <span class="unseen">removed earlier</span>
        </td>
      );
    case "unlisted":
      return (
        <td class="unlisted" title="Not among this stage's best: removed, or no likelier than this">
          at most {percent(Math.max(fate.atMost, 0.0001))}
        </td>
      );
  }
}
