import { useLayoutEffect } from "preact/hooks";
import { redo, redoLabel, undo, undoLabel } from "../settings/undo.ts";
import { Icon } from "./Icon.tsx";

/** These have an undo of their own, or hide the form that would change. */
const OWN_UNDO = "textarea, input:is([type=text], [type=password]), dialog *";

export function Undo() {
  useLayoutEffect(() => {
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);
  if (!undoLabel.value && !redoLabel.value) return null;
  return (
    <section class="undo" aria-label="Undo and redo">
      <StepButton verb="Undo" label={undoLabel.value} keys="Ctrl+Z" onClick={undo} />
      <StepButton verb="Redo" label={redoLabel.value} keys="Ctrl+Shift+Z" onClick={redo} />
    </section>
  );
}

interface Props {
  verb: "Undo" | "Redo";
  /** Absent where there is no step left. The button stays, and so keeps the focus. */
  label?: string;
  keys: string;
  onClick: () => void;
}

function StepButton({ verb, label, keys, onClick }: Props) {
  const name = label ? `${verb} ${label}` : verb;
  return (
    <button
      type="button"
      class="quiet"
      title={`${name} (${keys})`}
      aria-label={name}
      aria-disabled={!label}
      onClick={onClick}
    >
      <Icon name={verb === "Undo" ? "undo" : "redo"} />
      <span>{verb === "Undo" ? name : verb}</span>
    </button>
  );
}

function onKeyDown(event: KeyboardEvent): void {
  if (!(event.ctrlKey || event.metaKey) || event.altKey) return;
  if (event.target instanceof Element && event.target.matches(OWN_UNDO)) return;
  // A Greek or Cyrillic keyboard has no Z, and its shortcuts go by the key's place.
  const key = /^[ -~]$/.test(event.key) ? `Key${event.key.toUpperCase()}` : event.code;
  if (key === "KeyZ") (event.shiftKey ? redo : undo)();
  else if (key === "KeyY" && event.ctrlKey) redo();
  else return;
  event.preventDefault();
}
