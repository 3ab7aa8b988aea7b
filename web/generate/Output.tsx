import { useComputed } from "@preact/signals";
import { Problem } from "../api/problem.ts";
import type { Totals } from "../api/types.ts";
import { CopyAs } from "../export/CopyAs.tsx";
import { count } from "../format.ts";
import { ProblemNote } from "../forms/ProblemNote.tsx";
import { same } from "../settings/revert.ts";
import { settings } from "../settings/store.ts";
import { ignoreRepeatedClicks } from "../shell/clicks.ts";
import { Icon } from "../shell/Icon.tsx";
import { ShadeLegend } from "../tokens/Shades.tsx";
import { addToChat, isInChat, messageOf } from "./chat.ts";
import { isWaiting, leftOver, shownRun, streamingRun } from "./history.ts";
import { generateRequest } from "./request.ts";
import type { Run } from "./run.ts";
import { TokenText } from "./TokenText.tsx";

const REASONS: Record<Totals["finish_reason"], string> = {
  end: "The model ended",
  length: "Reached the limit",
  stop: "Met a stop text",
  plugin: "A plugin ended it",
};

/** `onPick` is called when a token is clicked or tapped. */
export function Output({ run, onPick }: { run: Run; onPick: () => void }) {
  const { totals } = run;
  const ending = run.ending.value;
  return (
    <section class="card output" aria-label="Output" aria-busy={!ending || isWaiting.value}>
      <header>
        <h2>Output</h2>
        <Age />
        <ShadeLegend />
      </header>
      <TokenText {...{ run, onPick }} />
      {ending instanceof Problem && <ProblemNote problem={ending} />}
      <footer>
        <p class="status" role="status">
          {totals ? (
            summary(totals)
          ) : ending ? (
            "Stopped early"
          ) : (
            <span class="working">Generating</span>
          )}
          {ending && ` · seed ${run.body.seed}`}
        </p>
        {!!ending && !!messageOf(run) && <AddToChat run={run} />}
        <CopyAs subject="this run" request={() => generateRequest(run.body)} />
      </footer>
    </section>
  );
}

/** In place of the output, until the first run has some. */
export function AwaitedOutput() {
  return (
    <section class="card output" aria-label="Output" aria-busy>
      <h2>Output</h2>
      <p class="status working" role="status">
        Waiting for the model
      </p>
    </section>
  );
}

/** Says why the output isn't what the form would give. */
function Age() {
  const reason = useComputed(() => {
    const run = shownRun.value;
    if (isWaiting.value)
      return `waiting for the ${streamingRun.value?.fork ? "branch" : "new one"}`;
    if (run === leftOver.value) return "the new run gave nothing";
    return same(run?.settings, settings.generate.value) ? "" : "the settings have changed";
  }).value;
  return (
    <p class="age" role="status">
      {reason && <span class="tag">Old result: {reason}</span>}
    </p>
  );
}

function AddToChat({ run }: { run: Run }) {
  const isAdded = isInChat(run);
  const add = () => {
    ignoreRepeatedClicks();
    if (!isAdded) addToChat(run);
  };
  return (
    <button type="button" class="quiet" aria-disabled={isAdded} onClick={add}>
      <Icon name={isAdded ? "check" : "add"} /> {isAdded ? "In the chat" : "Add to the chat"}
    </button>
  );
}

function summary({ finish_reason, usage, timings }: Totals): string {
  const parts = [REASONS[finish_reason], count(usage.generated_tokens, "token")];
  if (usage.rewound_tokens) parts.push(`${usage.rewound_tokens} taken back`);
  // Over a few tokens, a rate says little.
  if (usage.generated_tokens >= 8) {
    parts.push(`${Math.round((1000 * usage.generated_tokens) / timings.generate_ms)} tokens/s`);
  }
  return parts.join(" · ");
}
