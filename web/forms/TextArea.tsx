import type { ControlProps } from "./Field.tsx";

interface Props extends ControlProps {
  value: string;
  onChange: (value: string) => void;
  placeholder?: string;
  class?: string;
}

export function TextArea({ onChange, ...attributes }: Props) {
  return (
    <textarea
      {...attributes}
      // For browsers without `field-sizing`.
      rows={Math.min(attributes.value.split("\n").length, 12)}
      spellcheck={false}
      autocapitalize="off"
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}
