import type { RefObject } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

interface Props {
  /** Gets the focus if this button has it when it goes. */
  heir: RefObject<HTMLElement | null>;
  onStop: () => void;
}

export function StopButton({ heir, onStop }: Props) {
  const button = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => {
    const element = button.current;
    return () => {
      if (element === document.activeElement) heir.current?.focus({ preventScroll: true });
    };
  }, []);
  return (
    <button type="button" ref={button} onClick={onStop}>
      Stop
    </button>
  );
}
