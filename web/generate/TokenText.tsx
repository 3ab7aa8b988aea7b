import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { percent } from "../format.ts";
import { shadeOf } from "../tokens/Shades.tsx";
import { spell } from "../tokens/spelling.ts";
import type { OutputToken, Run } from "./run.ts";

/** Tokens are rendered in groups, so that a new one costs the same however long the text is. */
const GROUP = 32;

const tokenId = (index: number) => `token-${index}`;

export function TokenText({ run, endsInEndToken }: { run: Run; endsInEndToken: boolean }) {
  const tokens = run.tokens.value;
  const selected = run.selected.value;
  const box = useRef<HTMLDivElement>(null);

  // The newest token stays in view until the reader scrolls up.
  const followed = useRef(0);
  useLayoutEffect(() => {
    const element = box.current;
    if (!element || run.ending.peek() || element.scrollTop < followed.current - 4) return;
    element.scrollTop = element.scrollHeight;
    followed.current = element.scrollTop;
  }, [tokens]);
  useLayoutEffect(() => {
    followed.current = 0;
  }, [run]);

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

  const starts = Array.from({ length: Math.ceil(tokens.length / GROUP) }, (_, at) => at * GROUP);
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
      {starts.map((start) => (
        <Group key={start} {...{ run, tokens, start, selected }} />
      ))}
    </div>
  );
}

function Group(props: { run: Run; tokens: OutputToken[]; start: number; selected: number }) {
  const { run, tokens, start } = props;
  const end = Math.min(start + GROUP, tokens.length);
  const selected = props.selected >= start && props.selected < end ? props.selected : -1;
  // Preact skips an element that is the very one it rendered before.
  return useMemo(
    () => (
      <>
        {tokens.slice(start, end).map(({ text, token, probability }, offset) => {
          const index = start + offset;
          const isShaded = token && probability !== undefined;
          const label = isShaded ? `${spell(token)} ${percent(probability)}` : undefined;
          return (
            // biome-ignore lint/a11y/useFocusableInteractive: the listbox holds the focus
            <span
              key={index}
              id={tokenId(index)}
              role="option"
              aria-selected={index === selected}
              aria-label={label}
              title={label}
              class={index === run.fork?.index ? "fork" : undefined}
              data-index={index}
              data-shade={isShaded ? shadeOf(probability) : undefined}
              data-break={text.startsWith("\n") || undefined}
            >
              {text}
            </span>
          );
        })}
      </>
    ),
    [run, end, selected],
  );
}

/** Scrolls the box alone. `scrollIntoView` would also pull the page away from the inspector. */
function reveal(box: HTMLElement, token: HTMLElement): void {
  const margin = 12;
  const lowest = token.offsetTop + token.offsetHeight + margin - box.clientHeight;
  box.scrollTop = Math.min(token.offsetTop - margin, Math.max(box.scrollTop, lowest));
}
