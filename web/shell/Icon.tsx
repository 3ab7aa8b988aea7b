const PATHS = {
  add: "M8 3v10M3 8h10",
  remove: "M4 4l8 8M12 4l-8 8",
  up: "M8 13V3M4 7l4-4 4 4",
  down: "M8 3v10M4 9l4 4 4-4",
  previous: "M10 3L5 8l5 5",
  next: "M6 3l5 5-5 5",
  branch: "M4 2v5a3 3 0 0 0 3 3h6M10 7l3 3-3 3",
  undo: "M6 3L3 6l3 3M3 6h6.5a3.5 3.5 0 0 1 0 7H7",
  redo: "M10 3l3 3-3 3M13 6H6.5a3.5 3.5 0 0 0 0 7H9",
  check: "M3 8.5l3.5 3.5L13 4.5",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2v12M10 3v10M12 4v8",
};
type Name = keyof typeof PATHS;

export function Icon({ name }: { name: Name }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

interface ButtonProps {
  icon: Name;
  label: string;
  disabled?: boolean;
  onClick: (button: HTMLElement) => void;
}

export function IconButton({ icon, label, disabled, onClick }: ButtonProps) {
  return (
    <button
      type="button"
      class="quiet square"
      aria-label={label}
      title={label}
      // Unlike `disabled`, this lets a button keep the focus once it has reached its end.
      aria-disabled={disabled}
      onClick={(event) => disabled || onClick(event.currentTarget)}
    >
      <Icon name={icon} />
    </button>
  );
}
