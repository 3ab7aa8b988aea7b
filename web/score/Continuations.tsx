import { useRef } from "preact/hooks";
import { Field } from "../forms/Field.tsx";
import { RemoveButton } from "../forms/RemoveButton.tsx";
import { TextArea } from "../forms/TextArea.tsx";
import { change, settings } from "../settings/store.ts";
import { Icon } from "../shell/Icon.tsx";
import { continuationPlace } from "./blame.ts";
import { spacingHint } from "./spacing.ts";

const state = settings.score;

export function Continuations() {
  const { context, continuations } = state.value;
  const set = (continuations: string[]) => change(state, { continuations });
  const addButton = useRef<HTMLButtonElement>(null);
  const remove = (index: number) => {
    addButton.current?.focus({ preventScroll: true });
    set(continuations.toSpliced(index, 1));
  };
  return (
    <div class="rows">
      <h2>Continuations</h2>
      {continuations.map((text, index) => (
        <div class="continuation" key={index}>
          <Field
            label={`Continuation ${index + 1}`}
            place={continuationPlace(index)}
            layout="bare"
            hint={spacingHint(context, text)}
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
          <RemoveButton
            subject={`continuation ${index + 1}`}
            disabled={continuations.length === 1}
            onRemove={() => remove(index)}
          />
        </div>
      ))}
      <div class="cluster">
        <button
          type="button"
          class="quiet"
          ref={addButton}
          onClick={() => set([...continuations, ""])}
        >
          <Icon name="add" /> Add a continuation
        </button>
      </div>
    </div>
  );
}
