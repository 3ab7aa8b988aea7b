import { CopyAs } from "../export/CopyAs.tsx";
import { ContextEditor } from "../forms/ContextEditor.tsx";
import { Field } from "../forms/Field.tsx";
import { Form, GeneralProblem } from "../forms/Form.tsx";
import { TextArea } from "../forms/TextArea.tsx";
import { change, settings } from "../settings/store.ts";
import { Icon, IconButton } from "../shell/Icon.tsx";
import { HeatMap } from "./HeatMap.tsx";
import {
  continuationPlace,
  isScoring,
  isStale,
  problem,
  score,
  scoreRequest,
  scores,
} from "./scoring.ts";

const state = settings.score;

export function ScoreView() {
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
          <button type="submit" class="primary" title="Ctrl+Enter" aria-disabled={isScoring.value}>
            Score
          </button>
          <p class="status" role="status">
            {isScoring.value && <span class="working">Scoring</span>}
          </p>
          <CopyAs subject="the settings" request={scoreRequest} withLink />
        </footer>
      </section>
      {scores.value ? (
        <HeatMap scores={scores.value} isStale={isStale.value} />
      ) : (
        <div class="empty">
          <h2>Which text would the model write?</h2>
          <p>Each continuation is scored token by token, before any sampling stage.</p>
        </div>
      )}
    </Form>
  );
}

function Continuations() {
  const { context, continuations } = state.value;
  const set = (continuations: string[]) => change(state, { continuations });
  const joinsLastWord = (text: string) =>
    context.mode === "prompt" && /\w$/.test(context.prompt) && /^\w/.test(text);
  return (
    <div class="rows">
      <h2>Continuations</h2>
      {continuations.map((text, index) => (
        <div class="continuation" key={index}>
          <Field
            label={`Continuation ${index + 1}`}
            place={continuationPlace(index)}
            layout="bare"
            hint={
              joinsLastWord(text) ? "With no space first, this joins the prompt's last word." : ""
            }
          >
            {(control) => (
              <TextArea
                {...control}
                class="code"
                value={text}
                onChange={(text) => set(continuations.with(index, text))}
              />
            )}
          </Field>
          <IconButton
            icon="remove"
            label={`Remove continuation ${index + 1}`}
            disabled={continuations.length === 1}
            onClick={() => set(continuations.toSpliced(index, 1))}
          />
        </div>
      ))}
      <div class="cluster">
        <button type="button" class="quiet" onClick={() => set([...continuations, ""])}>
          <Icon name="add" /> Add a continuation
        </button>
      </div>
    </div>
  );
}
