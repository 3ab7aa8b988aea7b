import { Problem } from "../api/problem.ts";
import type { Totals } from "../api/types.ts";
import { CopyAs } from "../export/CopyAs.tsx";
import { count } from "../format.ts";
import { ProblemNote } from "../forms/ProblemNote.tsx";
import { change, settings } from "../settings/store.ts";
import { Icon } from "../shell/Icon.tsx";
import { ShadeLegend } from "../tokens/Shades.tsx";
import { generateRequest } from "./request.ts";
import type { Run } from "./run.ts";
import { TokenText } from "./TokenText.tsx";

const REASONS: Record<Totals["finish_reason"], string> = {
  end: "The model ended",
  length: "Reached the limit",
  stop: "Met a stop text",
  plugin: "A plugin ended it",
};

export function Output({ run }: { run: Run }) {
  const ending = run.ending.value;
  const totals = ending instanceof Problem || ending === "stopped" ? undefined : ending;
  return (
    <section class="card" aria-label="Output" aria-busy={!ending}>
      <header>
        <h2>Output</h2>
        <ShadeLegend />
      </header>
      <TokenText run={run} endsInEndToken={totals?.finish_reason === "end"} />
      {ending instanceof Problem && <ProblemNote problem={ending} />}
      <footer>
        <p class="status" role="status">
          {totals ? summary(totals) : ending ? "Stopped early" : <Progress run={run} />}
          {ending && ` · seed ${run.body.seed}`}
        </p>
        {totals && run.context.mode === "chat" && (
          <button type="button" class="quiet" onClick={() => continueChat(run)}>
            <Icon name="add" /> Add to the chat
          </button>
        )}
        <CopyAs subject="this run" request={() => generateRequest(run.body)} />
      </footer>
    </section>
  );
}

function Progress({ run }: { run: Run }) {
  return <span class="working">{run.hasOwnTokens ? "Generating" : "Waiting for the model"}</span>;
}

function summary({ finish_reason, usage, timings }: Totals): string {
  const parts = [REASONS[finish_reason], count(usage.generated_tokens, "token")];
  // Over a few tokens, a rate says little.
  if (usage.generated_tokens >= 8) {
    parts.push(`${Math.round((1000 * usage.generated_tokens) / timings.generate_ms)} tokens/s`);
  }
  return parts.join(" · ");
}

function continueChat({ context, text }: Run): void {
  const messages = context.messages.concat(
    { role: "assistant", content: context.prefill + text },
    { role: "user", content: "" },
  );
  change(settings.generate, { context: { ...context, messages, prefill: "" } });
}
