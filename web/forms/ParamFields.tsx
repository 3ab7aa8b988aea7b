import type { Drafts } from "../settings/shape.ts";
import { type ControlProps, Field } from "./Field.tsx";
import { guessNumber } from "./numbers.ts";
import { draftOf, type Param } from "./params.ts";
import { pluginPlace } from "./places.ts";
import { TextArea } from "./TextArea.tsx";

const LINES_HINT = "One on each line; `\\n` is a line break.";

interface Props {
  params: Param[];
  drafts: Drafts;
  /** The stage that the params belong to, unless they are fields of the request itself. */
  plugin?: string;
  /** Whether an empty field takes a preset's value, which the page doesn't know. */
  inherits?: boolean;
  onChange: (drafts: Drafts) => void;
}

export function ParamFields({ params, drafts, plugin, inherits, onChange }: Props) {
  return params.map((param) => {
    const { name, kind, description = "" } = param;
    const isShort = kind === "number" || kind === "integer" || kind === "choice";
    return (
      <Field
        key={name}
        label={param.label ?? name}
        place={plugin ? pluginPlace(plugin, name) : name}
        hint={kind === "lines" ? `${description} ${LINES_HINT}` : description}
        required={param.required}
        layout={param.slider ? "bare" : isShort ? "inline" : "stacked"}
      >
        {(control) => (
          <Control
            {...{ param, control }}
            placeholder={inherits ? "preset" : param.placeholder}
            value={draftOf(param, drafts)}
            onChange={(draft) => onChange({ ...drafts, [name]: draft })}
          />
        )}
      </Field>
    );
  });
}

interface ControlOfParam {
  param: Param;
  control: ControlProps;
  value: string;
  placeholder?: string;
  onChange: (draft: string) => void;
}

function Control({ param, control, value, placeholder, onChange }: ControlOfParam) {
  const { kind, slider } = param;
  const onInput = (event: { currentTarget: { value: string } }) =>
    onChange(event.currentTarget.value);
  if (kind === "choice") {
    return (
      <select {...control} value={value} onChange={onInput}>
        <option value="">{placeholder ? `${placeholder} (default)` : "unset"}</option>
        {param.choices?.map((choice) => (
          <option key={choice}>{choice}</option>
        ))}
      </select>
    );
  }
  if (kind !== "number" && kind !== "integer") {
    return <TextArea {...control} {...{ value, placeholder, onChange }} class="code" />;
  }
  // Not type="number", which reports a typo as an empty field, and so as the default.
  const box = (
    <input
      {...control}
      {...{ value, placeholder, onInput }}
      type="text"
      class="number"
      autocomplete="off"
      // A phone's keypad has no minus sign.
      inputMode={(param.min ?? slider?.min ?? -1) >= 0 ? "decimal" : "text"}
    />
  );
  if (!slider) return box;
  const typed = guessNumber(value);
  return (
    <div class="slider">
      <input
        type="range"
        aria-label={`${param.name} slider`}
        {...slider}
        value={Number.isFinite(typed) ? typed : param.placeholder}
        onInput={onInput}
      />
      {box}
    </div>
  );
}
