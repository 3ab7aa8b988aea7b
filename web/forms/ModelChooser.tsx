import { catalogue } from "../api/catalogue.ts";
import { Field } from "./Field.tsx";

interface Props {
  /** Empty for the server's default. */
  model: string;
  onChange: (model: string) => void;
}

export function ModelChooser({ model, onChange }: Props) {
  const offered = catalogue.value?.models ?? [];
  const presets = offered.filter(({ presetOf }) => presetOf);
  const names = offered.filter(({ presetOf }) => !presetOf).map(({ name }) => name);
  // A link can name a model that this server lacks. It stays listed, and the server says so.
  if (model && !offered.some(({ name }) => name === model)) names.push(model);
  const models = names.map((name) => <option key={name}>{name}</option>);
  return (
    <Field label="Model" place="model" layout="inline">
      {(control) => (
        <select
          {...control}
          value={model || offered[0]?.name}
          onChange={(event) => onChange(event.currentTarget.value)}
        >
          {models}
          {presets.length > 0 && (
            <optgroup label="Presets">
              {presets.map(({ name, presetOf }) => (
                <option key={name} value={name}>
                  {name} ({presetOf})
                </option>
              ))}
            </optgroup>
          )}
        </select>
      )}
    </Field>
  );
}
