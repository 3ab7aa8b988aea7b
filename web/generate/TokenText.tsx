import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { count } from "../format.ts";
import { Icon } from "../shell/Icon.tsx";
import { Paragraphs, tokenId } from "./Paragraphs.tsx";
import type { Run } from "./run.ts";

export function TokenText({ run, onPick }: { run: Run; onPick: () => void }) {
  const tokens = run.tokens.value;
  const selected = run.cursor.index.value;
  const answerStart = Math.min(run.answerStart.value, tokens.length);
  const showsReasoning = answerStart > 0 && run.cursor.showsReasoning.value;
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
  }, [run, selected, showsReasoning]);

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
    run.cursor.pick(Math.max(0, Math.min(tokens.length - 1, targets[event.key])));
  };
  const onClick = (event: MouseEvent) => {
    const index = (event.target as HTMLElement).dataset.index;
    if (!index) return;
    run.cursor.pick(Number(index));
    onPick();
  };

  return (
    <>
      {answerStart > 0 && <ReasoningFold run={run} />}
      <div
        class={`tokens ${run.totals?.finish_reason === "end" ? "ended" : ""}`}
        role="listbox"
        aria-label="Generated tokens"
        aria-orientation="horizontal"
        aria-activedescendant={tokenId(selected)}
        tabIndex={0}
        ref={box}
        {...{ onKeyDown, onClick }}
      >
        {showsReasoning && (
          // biome-ignore lint/a11y/useSemanticElements: a listbox holds no fieldset
          <div class="reasoning" role="group" aria-label="Reasoning">
            <Paragraphs {...{ run, tokens, selected }} start={0} end={answerStart} />
          </div>
        )}
        <Paragraphs {...{ run, tokens, selected }} start={answerStart} end={tokens.length} />
      </div>
    </>
  );
}

function ReasoningFold({ run }: { run: Run }) {
  const length = run.reply.reasoningLength.value;
  const isUnfinished = length === Infinity;
  const soFar = (run.tokens.value.at(-1)?.position ?? 0) + 1;
  return (
    <button
      type="button"
      class="quiet unfolds"
      aria-expanded={run.cursor.showsReasoning.value}
      onClick={() => run.cursor.toggleReasoning()}
    >
      <Icon name="next" /> Reasoning{" "}
      <span class="hint">
        {count(isUnfinished ? soFar : length, "token")}
        {isUnfinished && !!run.ending.value && ", and no answer"}
      </span>
    </button>
  );
}

/** Scrolls the box alone. `scrollIntoView` would also pull the page away from the inspector. */
function reveal(box: HTMLElement, token: HTMLElement): void {
  const margin = 12;
  const lowest = token.offsetTop + token.offsetHeight + margin - box.clientHeight;
  box.scrollTop = Math.min(token.offsetTop - margin, Math.max(box.scrollTop, lowest));
}
