import { useRef, useState } from "preact/hooks";
import { type Context, ROLES } from "../settings/shape.ts";
import { Icon } from "../shell/Icon.tsx";
import { Field } from "./Field.tsx";
import { ProblemNote } from "./ProblemNote.tsx";
import { useProblemAt } from "./places.ts";
import { RemoveButton } from "./RemoveButton.tsx";
import { TextArea } from "./TextArea.tsx";

type Message = Context["messages"][number];

interface Props {
  context: Context;
  onChange: (changes: Partial<Context>) => void;
}

export function ChatEditor({ context: { messages, prefill }, onChange }: Props) {
  const [wantsPrefill, setWantsPrefill] = useState(false);
  const prefillProblem = useProblemAt("prefill");
  const showsPrefill = wantsPrefill || !!prefill || !!prefillProblem;
  const edit = (index: number, changes: Partial<Message>) =>
    onChange({ messages: messages.with(index, { ...messages[index], ...changes }) });
  const add = () => {
    const role = messages.at(-1)?.role === "user" ? "assistant" : "user";
    onChange({ messages: [...messages, { role, content: "" }] });
  };
  const addButton = useRef<HTMLButtonElement>(null);
  const remove = (index: number) => {
    addButton.current?.focus({ preventScroll: true });
    onChange({ messages: messages.toSpliced(index, 1) });
  };
  return (
    <div class="rows">
      {messages.map(({ role, content }, index) => (
        <div class="message" key={index}>
          <select
            aria-label={`Role of message ${index + 1}`}
            value={role}
            onChange={(event) => edit(index, { role: ROLES[event.currentTarget.selectedIndex] })}
          >
            {ROLES.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
          <Field label={`Message ${index + 1}`} place={`messages[${index}]`} layout="bare">
            {(control) => (
              <TextArea
                {...control}
                value={content}
                onChange={(content) => edit(index, { content })}
              />
            )}
          </Field>
          <RemoveButton
            subject={`message ${index + 1}`}
            disabled={messages.length === 1}
            onRemove={() => remove(index)}
          />
        </div>
      ))}
      <ProblemNote problem={useProblemAt("messages")} />
      {showsPrefill && (
        <Field label="The reply starts with" place="prefill">
          {(control) => (
            <TextArea
              {...control}
              value={prefill}
              onChange={(prefill) => {
                setWantsPrefill(true);
                onChange({ prefill });
              }}
            />
          )}
        </Field>
      )}
      <div class="cluster">
        <button type="button" class="quiet" ref={addButton} onClick={add}>
          <Icon name="add" /> Add a message
        </button>
        {!showsPrefill && (
          <button type="button" class="quiet" onClick={() => setWantsPrefill(true)}>
            <Icon name="add" /> Start the reply
          </button>
        )}
      </div>
    </div>
  );
}
