import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { Paragraphs, tokenId } from "./Paragraphs.tsx";
import type { Run } from "./run.ts";

export function TokenText({ run, endsInEndToken }: { run: Run; endsInEndToken: boolean }) {
  const tokens = run.tokens.value;
  const selected = run.selected.value;
  const box = useRef<HTMLDivElement>(null);

  // The newest token stays in view until the reader scrolls up. A finished run isn't followed.
  const followed = useMemo(() => ({ top: run.ending.peek() ? Infinity : 0 }), [run]);
  useLayoutEffect(() => {
    const element = box.current;
    if (!element || element.scrollTop < followed.top - 4) return;
    element.scrollTop = element.scrollHeight;
    followed.top = element.scrollTop;
  }, [tokens]);

  useLayoutEffect(() => {
    const token = document.getElementById(tokenId(selected));
    if (box.current && token) reveal(box.current, token);
  }, [run, selected]);

  const onKeyDown = (event: KeyboardEvent) => {
    const targets: Record<string, number> = {
      ArrowLeft: selected - 1,
      ArrowRight: selected + 1,
      ArrowUp: selected - 10,
      ArrowDown: selected + 10,
      Home: 0,
      End: tokens.length - 1,
    };
    if (!(event.key in targets) || event.altKey) return;
    event.preventDefault();
    run.selected.value = Math.max(0, Math.min(tokens.length - 1, targets[event.key]));
  };
  const onClick = (event: MouseEvent) => {
    const index = (event.target as HTMLElement).dataset.index;
    if (index) run.selected.value = Number(index);
  };

  return (
    <div
      class={`tokens ${endsInEndToken ? "ended" : ""}`}
      role="listbox"
      aria-label="Generated tokens"
      aria-orientation="horizontal"
      aria-activedescendant={tokenId(selected)}
      tabIndex={0}
      ref={box}
      {...{ onKeyDown, onClick }}
    >
      <Paragraphs {...{ run, tokens, selected }} />
    </div>
  );
}

/** Scrolls the box alone. `scrollIntoView` would also pull the page away from the inspector. */
function reveal(box: HTMLElement, token: HTMLElement): void {
  const margin = 12;
  const lowest = token.offsetTop + token.offsetHeight + margin - box.clientHeight;
  box.scrollTop = Math.min(token.offsetTop - margin, Math.max(box.scrollTop, lowest));
}
