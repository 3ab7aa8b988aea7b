import { catalogue } from "../api/catalogue.ts";
import type { Context } from "../settings/shape.ts";
import { Segments } from "../shell/Segments.tsx";
import { ChatEditor } from "./ChatEditor.tsx";
import { Field } from "./Field.tsx";
import { TextArea } from "./TextArea.tsx";

interface Props {
  context: Context;
  onChange: (context: Context) => void;
}

export function ContextEditor({ context, onChange }: Props) {
  const change = (changes: Partial<Context>) => onChange({ ...context, ...changes });
  // A link can name a model that this server lacks. It stays listed, and the server says so.
  const models = [...new Set([...(catalogue.value?.models ?? []), context.model])].filter(Boolean);
  return (
    <>
      <div class="context-bar">
        <Segments
          legend="Kind of context"
          options={{ chat: "Chat", prompt: "Raw prompt" }}
          value={context.mode}
          onChange={(mode) => change({ mode })}
        />
        <Field label="Model" place="model" layout="inline">
          {(control) => (
            <select
              {...control}
              value={context.model || models[0]}
              onChange={(event) => change({ model: event.currentTarget.value })}
            >
              {models.map((model) => (
                <option key={model}>{model}</option>
              ))}
            </select>
          )}
        </Field>
      </div>
      {context.mode === "chat" ? (
        <ChatEditor context={context} onChange={change} />
      ) : (
        <Field label="Prompt" place="prompt" layout="bare">
          {(control) => (
            <TextArea
              {...control}
              class="prompt"
              placeholder="Text for the model to continue, with no template"
              value={context.prompt}
              onChange={(prompt) => change({ prompt })}
            />
          )}
        </Field>
      )}
    </>
  );
}
