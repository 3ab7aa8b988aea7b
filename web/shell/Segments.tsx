import { useId } from "preact/hooks";

interface Props<Value extends string> {
  legend: string;
  options: Record<Value, string>;
  value: Value;
  onChange: (value: Value) => void;
}

/** Radio buttons, drawn as one switch. */
export function Segments<Value extends string>({ legend, options, value, onChange }: Props<Value>) {
  const name = useId();
  return (
    <fieldset class="segments" aria-label={legend}>
      {(Object.keys(options) as Value[]).map((option) => (
        <label key={option}>
          <input
            type="radio"
            name={name}
            checked={option === value}
            onChange={() => onChange(option)}
          />
          {options[option]}
        </label>
      ))}
    </fieldset>
  );
}
