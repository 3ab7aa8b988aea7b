import { useRef } from "preact/hooks";
import { CopyAs } from "../export/CopyAs.tsx";
import { ContextEditor } from "../forms/ContextEditor.tsx";
import { Form, GeneralProblem } from "../forms/Form.tsx";
import { StopButton } from "../forms/StopButton.tsx";
import { change, settings } from "../settings/store.ts";
import { Continuations } from "./Continuations.tsx";
import { HeatMap } from "./HeatMap.tsx";
import { isScoring, problem, result, score, scoreRequest, staleness, stop } from "./scoring.ts";

const state = settings.score;

export function ScoreView() {
  const submit = useRef<HTMLButtonElement>(null);
  return (
    <Form class="view halves" problem={problem.value} onSubmit={score}>
      <section class="card" aria-label="Context">
        <ContextEditor
          context={state.value.context}
          onChange={(context) => change(state, { context })}
        />
        <Continuations />
        <GeneralProblem />
        <footer>
          <button type="submit" class="primary" title="Ctrl+Enter" ref={submit}>
            Score
          </button>
          {isScoring.value && <StopButton heir={submit} onStop={stop} />}
          <p class="status" role="status">
            {isScoring.value && <span class="working">Scoring</span>}
          </p>
          <CopyAs subject="the settings" request={scoreRequest} withLink />
        </footer>
      </section>
      {result.value ? (
        <HeatMap scores={result.value.scores} staleness={staleness.value} />
      ) : (
        <div class="empty">
          <h2>Which text would the model write?</h2>
          <p>Each continuation is scored token by token, before any sampling stage.</p>
        </div>
      )}
    </Form>
  );
}
