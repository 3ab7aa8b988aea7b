import { findPlugin } from "../api/catalogue.ts";
import { CopyAs } from "../export/CopyAs.tsx";
import { ContextEditor } from "../forms/ContextEditor.tsx";
import { Form, GeneralProblem } from "../forms/Form.tsx";
import { PresetNote } from "../forms/PresetNote.tsx";
import { setGenerateContext, yieldingToPreset } from "../settings/presets.ts";
import { settings } from "../settings/store.ts";
import { undoable } from "../settings/undo.ts";
import { EXAMPLES, type Example } from "./examples.ts";
import { generate, problem, report, streamingRun } from "./history.ts";
import { Results } from "./Results.tsx";
import { generateBody, generateRequest } from "./request.ts";
import { Sampling, SkipToSampling } from "./Sampling.tsx";

const state = settings.generate;

export function GenerateView() {
  const { context } = state.value;
  return (
    <Form class="view with-side generate" problem={problem.value} onSubmit={generate}>
      <div class="column">
        <SkipToSampling />
        <Examples />
        <section class="card" aria-label="Context">
          <ContextEditor context={context} onChange={setGenerateContext} />
          <PresetNote />
          <GeneralProblem />
          <footer>
            <button type="submit" class="primary" title="Ctrl+Enter">
              Generate
            </button>
            <StopButton />
            <CopyAs
              subject="the settings"
              request={() => generateRequest(generateBody(state.value))}
              withLink
              onProblem={report}
            />
          </footer>
        </section>
      </div>
      <Results />
      <Sampling />
    </Form>
  );
}

/** It stays when the run ends, since it may have the focus. */
function StopButton() {
  const run = streamingRun.value;
  return (
    <button type="button" aria-disabled={!run} tabIndex={run ? 0 : -1} onClick={() => run?.stop()}>
      Stop
    </button>
  );
}

function Examples() {
  const offered = EXAMPLES.filter(({ plugin }) => findPlugin(plugin));
  if (!offered.length) return null;
  const run = ({ title, settings }: Example) => {
    const context = { ...settings.context, model: state.value.context.model };
    undoable(`the example “${title}”`, () => {
      state.value = yieldingToPreset({ ...settings, context });
    });
    generate();
  };
  return (
    <section class="cluster examples" aria-label="Examples">
      <span>Try</span>
      {offered.map((example) => (
        <button type="button" key={example.title} onClick={() => run(example)}>
          {example.title}
        </button>
      ))}
    </section>
  );
}
