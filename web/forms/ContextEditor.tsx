import type { Context } from "../settings/shape.ts";
import { Segments } from "../shell/Segments.tsx";
import { ChatEditor } from "./ChatEditor.tsx";
import { Field } from "./Field.tsx";
import { ModelChooser } from "./ModelChooser.tsx";
import { TextArea } from "./TextArea.tsx";

interface Props {
  context: Context;
  onChange: (context: Context) => void;
}

export function ContextEditor({ context, onChange }: Props) {
  const change = (changes: Partial<Context>) => onChange({ ...context, ...changes });
  return (
    <>
      <div class="context-bar">
        <Segments
          legend="Kind of context"
          options={{ chat: "Chat", prompt: "Raw prompt" }}
          value={context.mode}
          onChange={(mode) => change({ mode })}
        />
        <ModelChooser model={context.model} onChange={(model) => change({ model })} />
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
