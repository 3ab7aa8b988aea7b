import { useComputed } from "@preact/signals";
import { useRef, useState } from "preact/hooks";
import type { Step } from "../api/types.ts";
import { NATIVE_STAGES } from "../chain/stages.ts";
import { CopyAs } from "../export/CopyAs.tsx";
import { percent, whole } from "../format.ts";
import { ProblemNote } from "../forms/ProblemNote.tsx";
import { useProblemAt } from "../forms/places.ts";
import { Icon, IconButton } from "../shell/Icon.tsx";
import { DrawStrip } from "../steps/DrawStrip.tsx";
import { type Row, rowsOf } from "../steps/rows.ts";
import { StageTable } from "../steps/StageTable.tsx";
import { spell } from "../tokens/spelling.ts";
import { BRANCH_PLACE, branch, shownRun } from "./history.ts";
import { inspectRequest } from "./request.ts";
import type { Run } from "./run.ts";

/** How many of each stage's candidates are shown at first. */
const BEST = 6;

/** How the selected token came about. */
export function Inspector({ run }: { run: Run }) {
  const [showsAll, setShowsAll] = useState(false);
  const card = useRef<HTMLElement>(null);
  const branchProblem = useProblemAt(BRANCH_PLACE);
  // Computed, so that the table isn't rendered again for each token that streams in.
  const tokens = useComputed(() => shownRun.value?.tokens.value ?? []);
  const selected = useComputed(() => shownRun.value?.selected.value ?? 0);
  const output = useComputed(() => tokens.value.at(selected.value)).value;
  const isLast = useComputed(() => selected.value >= tokens.value.length - 1).value;
  const index = selected.value;

  if (run.isBarred.value)
    return (
      <p class="notice" role="status">
        This key may not look inside the model, so there are no candidates or branches.
      </p>
    );
  if (!output && run.ending.value) return null;
  const step = output?.step;
  const rows = step ? rowsOf(step, showsAll ? Infinity : BEST) : [];
  const canBranch = (row: Row) =>
    step && row.token.id !== step.chosen.id && !isBannedByPlugin(row, step);
  const select = (index: number) => () => {
    run.selected.value = index;
  };
  const branchButton = (row: Row) =>
    canBranch(row) && (
      <button
        type="button"
        class="candidate"
        aria-label={`Branch with ${spell(row.token)}`}
        onClick={() => {
          // This button is about to go.
          card.current?.focus({ preventScroll: true });
          branch(run, index, row.token);
        }}
      >
        <code>{spell(row.token)}</code>
        <Icon name="branch" />
      </button>
    );
  return (
    <section class="card inspector" aria-label="Token" tabIndex={-1} ref={card}>
      <header>
        <h2>
          Token {whole(index + 1)} {step && <code>{spell(step.chosen)}</code>}
        </h2>
        <p class="hint">
          {output && `The model gave it ${percent(output.probability)}.`}
          {rows.some(canBranch) && " Pick another to branch off."}
        </p>
        <div class="tools">
          <IconButton
            icon="previous"
            label="Previous token"
            disabled={index === 0}
            onClick={select(index - 1)}
          />
          <IconButton
            icon="next"
            label="Next token"
            disabled={isLast}
            onClick={select(index + 1)}
          />
        </div>
      </header>
      <ProblemNote problem={branchProblem} />
      {step && (
        <>
          <StageTable step={step} rows={rows} label={branchButton} />
          <DrawStrip step={step} />
          <footer>
            <button type="button" class="quiet" onClick={() => setShowsAll(!showsAll)}>
              {showsAll ? "Show fewer candidates" : "Show more candidates"}
            </button>
            <CopyAs subject="this inspection" request={() => inspectRequest(run.body)} />
          </footer>
        </>
      )}
    </section>
  );
}

/** A branch may take a token that a native stage cut, but not one that a plugin banned. */
function isBannedByPlugin({ fates }: Row, { stages }: Step): boolean {
  return fates.some(({ state }, at) => state === "removed" && !NATIVE_STAGES.has(stages[at].name));
}
