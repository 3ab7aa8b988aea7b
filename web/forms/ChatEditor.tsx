import { useState } from "preact/hooks";
import { type Context, ROLES } from "../settings/shape.ts";
import { Icon, IconButton } from "../shell/Icon.tsx";
import { Field } from "./Field.tsx";
import { ProblemNote } from "./ProblemNote.tsx";
import { useProblemAt } from "./places.ts";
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
          <IconButton
            icon="remove"
            label={`Remove message ${index + 1}`}
            disabled={messages.length === 1}
            onClick={() => onChange({ messages: messages.toSpliced(index, 1) })}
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
        <button type="button" class="quiet" onClick={add}>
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
