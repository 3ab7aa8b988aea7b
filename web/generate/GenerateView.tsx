import { findPlugin } from "../api/catalogue.ts";
import { CopyAs } from "../export/CopyAs.tsx";
import { ContextEditor } from "../forms/ContextEditor.tsx";
import { Form, GeneralProblem } from "../forms/Form.tsx";
import { change, settings } from "../settings/store.ts";
import { Branches } from "./Branches.tsx";
import { Events } from "./Events.tsx";
import { EXAMPLES, type Example } from "./examples.ts";
import { generate, problem, report, shownRun, streamingRun } from "./history.ts";
import { Inspector } from "./Inspector.tsx";
import { Output } from "./Output.tsx";
import { generateBody, generateRequest } from "./request.ts";
import { Sampling } from "./Sampling.tsx";

const state = settings.generate;

export function GenerateView() {
  const { context } = state.value;
  return (
    <Form class="view with-side" problem={problem.value} onSubmit={generate}>
      <div class="column">
        <Examples />
        <section class="card" aria-label="Context">
          <ContextEditor context={context} onChange={(context) => change(state, { context })} />
          <GeneralProblem />
          <footer>
            <button type="submit" class="primary" title="Ctrl+Enter">
              Generate
            </button>
            {streamingRun.value && (
              <button type="button" onClick={() => streamingRun.value?.stop()}>
                Stop
              </button>
            )}
            <CopyAs
              subject="the settings"
              request={() => generateRequest(generateBody(state.value))}
              withLink
              onProblem={report}
            />
          </footer>
        </section>
      </div>
      <Sampling />
      <div class="column">
        <Results />
      </div>
    </Form>
  );
}

function Examples() {
  const offered = EXAMPLES.filter(({ plugin }) => findPlugin(plugin));
  if (!offered.length) return null;
  const run = ({ settings }: Example) => {
    state.value = {
      ...settings,
      context: { ...settings.context, model: state.value.context.model },
    };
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

function Results() {
  const run = shownRun.value;
  if (!run) {
    return (
      <div class="empty">
        <h2>Watch the model choose</h2>
        <p>
          The text streams in here, each token shaded by its probability. Pick one to see what every
          stage did to its candidates, or to branch off with another.
        </p>
      </div>
    );
  }
  return (
    <>
      <Output run={run} />
      <Inspector run={run} />
      <Branches />
      <Events run={run} />
    </>
  );
}
