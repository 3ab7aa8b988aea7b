import { useComputed } from "@preact/signals";
import type { RefObject } from "preact";
import { useState } from "preact/hooks";
import type { Step, Token } from "../api/types.ts";
import { CopyAs } from "../export/CopyAs.tsx";
import { percent, whole } from "../format.ts";
import { ProblemNote } from "../forms/ProblemNote.tsx";
import { ignoreRepeatedClicks } from "../shell/clicks.ts";
import { Icon, IconButton } from "../shell/Icon.tsx";
import { isBranchable } from "../steps/branchable.ts";
import { DrawStrip } from "../steps/DrawStrip.tsx";
import { type Row, rowsOf } from "../steps/rows.ts";
import { StageTable } from "../steps/StageTable.tsx";
import { spell } from "../tokens/spelling.ts";
import { phraseBan } from "./bans.ts";
import { branch, branchProblem, lateBans, shownRun } from "./history.ts";
import { Layers } from "./Layers.tsx";
import { candidatesThatFit, inspectRequest } from "./request.ts";
import type { Run } from "./run.ts";
import type { Written } from "./written.ts";

/** How many of each stage's candidates are shown at first. */
const BEST = 6;

/** How the selected token came about. */
export function Inspector({ run, card }: { run: Run; card: RefObject<HTMLElement | null> }) {
  const [showsAll, setShowsAll] = useState(false);
  // Computed, so that the table isn't rendered again for each token that streams in.
  const tokens = useComputed(() => shownRun.value?.tokens.value ?? []);
  const selected = useComputed(() => shownRun.value?.cursor.index.value ?? 0);
  const written = useComputed(() => tokens.value.at(selected.value)).value;
  const isLast = useComputed(() => selected.value >= tokens.value.length - 1).value;
  const index = selected.value;

  if (run.isBarred.value)
    return (
      <p class="notice" role="status">
        This key may not look inside the model, so there are no candidates or branches.
      </p>
    );
  if (!written) return null;
  const { step, position, takenBy } = written;
  const rows = step ? rowsOf(step, showsAll ? Infinity : BEST) : [];
  const completesPhrase = phraseBan(run.body, tokens.peek(), index);
  const canBranch = ({ token }: Row) =>
    !takenBy &&
    !!step &&
    isBranchable(token, step) &&
    !lateBans.get(step)?.includes(token.id) &&
    !completesPhrase(token);
  const onBranch = (token: Token) => {
    ignoreRepeatedClicks();
    // The button is about to go.
    card.current?.focus({ preventScroll: true });
    branch(run, index, token);
  };
  return (
    <section class="card inspector" aria-label="Token" tabIndex={-1} ref={card}>
      <header>
        <h2>
          Token {whole(position + 1)}{" "}
          {step && <code class={takenBy && "taken"}>{spell(step.chosen)}</code>}
        </h2>
        <p class="hint">
          {storyOf(written)}
          {rows.some(canBranch) && " Pick another to branch off."}
        </p>
        <div class="tools">
          <IconButton
            icon="previous"
            label="Previous token"
            disabled={index === 0}
            onClick={() => run.cursor.pick(index - 1)}
          />
          <IconButton
            icon="next"
            label="Next token"
            disabled={isLast}
            onClick={() => run.cursor.pick(index + 1)}
          />
        </div>
      </header>
      <ProblemNote problem={branchProblem.value} />
      {step && (
        <>
          <StageTable
            step={step}
            rows={rows}
            label={(row) => canBranch(row) && <BranchButton token={row.token} onClick={onBranch} />}
          />
          <Choice {...{ run, step }} isGiven={written.isGiven} />
          <footer>
            <button type="button" class="quiet" onClick={() => setShowsAll(!showsAll)}>
              {showsAll ? "Show fewer candidates" : "Show more candidates"}
            </button>
            <CopyAs
              subject="this inspection"
              request={() => inspectRequest(run.body, candidatesThatFit(run.body))}
            />
          </footer>
          <Layers key={`${run.number} ${index}`} {...{ run, index }} chosen={step.chosen} />
        </>
      )}
    </section>
  );
}

function storyOf({ token, probability, takenBy }: Written): string {
  if (!token) {
    return takenBy?.startsWith("policy:")
      ? `The operator's policy (${takenBy}) took this text back, and keeps it hidden.`
      : `${takenBy} took this text back before the operator's policy let it be seen.`;
  }
  const gave = probability === undefined ? "" : `The model gave it ${percent(probability)}.`;
  return takenBy ? `${gave} Then ${takenBy} took it back.` : gave;
}

function BranchButton({ token, onClick }: { token: Token; onClick: (token: Token) => void }) {
  return (
    <button
      type="button"
      class="candidate"
      aria-label={`Branch with ${spell(token)}`}
      onClick={() => onClick(token)}
    >
      <code>{spell(token)}</code>
      <Icon name="branch" />
    </button>
  );
}

/** Who chose the token: the draw, the user or a search. */
function Choice({ run, step, isGiven }: { run: Run; step: Step; isGiven?: boolean }) {
  const isSearched = !!run.totals?.tree;
  if (!step.forced && !isSearched) return <DrawStrip step={step} />;
  const name = <code>{spell(step.chosen)}</code>;
  const isReplayed = run.fork && !isSearched;
  return (
    <p class="draw">
      {isGiven || isReplayed ? (
        <>You chose {name} here, so the draw went unused.</>
      ) : (
        <>The search kept the branch that has {name} here.</>
      )}
    </p>
  );
}
