import { useLayoutEffect } from "preact/hooks";
import { ChainEditor } from "../chain/ChainEditor.tsx";
import { CopyAs } from "../export/CopyAs.tsx";
import { Field } from "../forms/Field.tsx";
import { Form, GeneralProblem } from "../forms/Form.tsx";
import { TextArea } from "../forms/TextArea.tsx";
import { change, settings } from "../settings/store.ts";
import { DrawStrip } from "../steps/DrawStrip.tsx";
import { type Row, rowsOf } from "../steps/rows.ts";
import { StageTable } from "../steps/StageTable.tsx";
import { isUpdating, outcome, playgroundRequest, problem, report, update } from "./live.ts";

const state = settings.playground;

export function PlaygroundView() {
  const { logits, chain } = state.value;
  useLayoutEffect(() => {
    update();
  }, [state.value]);
  return (
    <Form class="view with-side playground" problem={problem.value}>
      <section class="card" aria-label="Input">
        <Field
          label="Logits"
          place="logits"
          hint="A few numbers, one for each made-up token from `#0` on. `-inf` bans one."
        >
          {(control) => (
            <TextArea
              {...control}
              class="code"
              value={logits}
              onChange={(logits) => change(state, { logits })}
            />
          )}
        </Field>
        <GeneralProblem />
      </section>
      <ChainEditor chain={chain} fixed onChange={(chain) => change(state, { chain })} />
      <Distribution />
    </Form>
  );
}

function Distribution() {
  if (!outcome.value) return null;
  const { step, banned } = outcome.value;
  const fates: Row["fates"] = step.stages.map((_, at) => ({ state: at ? "gone" : "removed" }));
  const rows = [...rowsOf(step, Infinity), ...banned.map((id) => ({ token: { id }, fates }))];
  rows.sort((a, b) => a.token.id - b.token.id);
  const { seed } = state.value;
  return (
    <section
      class={`card ${problem.value ? "stale" : ""}`}
      aria-label="Distribution"
      aria-busy={isUpdating}
    >
      <h2>After each stage</h2>
      {problem.value && (
        <p class="notice">This result is old. It is from the last input that worked.</p>
      )}
      <StageTable step={step} rows={rows} showsLogits />
      <DrawStrip step={step} />
      {banned.length > 0 && (
        <p class="hint">
          JSON has no <code>-inf</code>, so a copied command leaves those tokens out, and numbers
          the rest from 0.
        </p>
      )}
      <footer>
        <button type="button" onClick={() => change(state, { seed: seed + 1 })}>
          Draw again
        </button>
        <p class="status">seed {seed}</p>
        <CopyAs subject="the settings" request={playgroundRequest} withLink onProblem={report} />
      </footer>
    </section>
  );
}
