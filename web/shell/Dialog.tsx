import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { IconButton } from "./Icon.tsx";

interface Props {
  title: string;
  onClose: () => void;
  children: (close: () => void) => ComponentChildren;
}

/** A modal, open while it is rendered. The browser's own `close` gives the focus back. */
export function Dialog({ title, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = () => dialog.current?.close();
  return (
    <dialog class="card" ref={dialog} aria-label={title} closedby="any" onClose={onClose}>
      <header>
        <h2>{title}</h2>
        <IconButton icon="remove" label="Close" onClick={close} />
      </header>
      {children(close)}
    </dialog>
  );
}
