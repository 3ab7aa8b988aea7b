import { undoable } from "../settings/undo.ts";
import { ignoreRepeatedClicks } from "../shell/clicks.ts";
import { IconButton } from "../shell/Icon.tsx";

interface Props {
  /** What goes: "message 2". */
  subject: string;
  disabled?: boolean;
  onRemove: () => void;
}

/** The × of a row. It takes one row even on a double-click, and Undo brings that back. */
export function RemoveButton({ subject, disabled, onRemove }: Props) {
  const remove = () => {
    ignoreRepeatedClicks();
    undoable(`removing ${subject}`, onRemove);
  };
  return (
    <IconButton icon="remove" label={`Remove ${subject}`} disabled={disabled} onClick={remove} />
  );
}
