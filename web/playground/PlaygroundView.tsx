import { useLayoutEffect } from "preact/hooks";
import { ChainEditor } from "../chain/ChainEditor.tsx";
import { CopyAs } from "../export/CopyAs.tsx";
import { Field } from "../forms/Field.tsx";
import { Form, GeneralProblem } from "../forms/Form.tsx";
import { TextArea } from "../forms/TextArea.tsx";
import { change, settings } from "../settings/store.ts";
import { DrawStrip } from "../steps/DrawStrip.tsx";
import { rowsOf } from "../steps/rows.ts";
import { StageTable } from "../steps/StageTable.tsx";
import { isUpdating, playgroundRequest, problem, report, step, update } from "./live.ts";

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
          hint="A few numbers, one for each made-up token from `#0` on."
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
  if (!step.value) return null;
  const rows = rowsOf(step.value, Infinity).sort((a, b) => a.token.id - b.token.id);
  const { seed } = state.value;
  return (
    <section
      class={`card ${problem.value ? "stale" : ""}`}
      aria-label="Distribution"
      aria-busy={isUpdating}
    >
      <h2>After each stage</h2>
      <StageTable step={step.value} rows={rows} showsLogits />
      <DrawStrip step={step.value} />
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
