import { useLayoutEffect, useRef } from "preact/hooks";
import { bringIntoView } from "../scroll.ts";
import { Branches } from "./Branches.tsx";
import { Events } from "./Events.tsx";
import { isWaiting, leftOver, outputChanges, shownRun } from "./history.ts";
import { Inspector } from "./Inspector.tsx";
import { AwaitedOutput, Output } from "./Output.tsx";
import { SearchTree } from "./SearchTree.tsx";

/** All that a run gave. */
export function Results() {
  const run = shownRun.value;
  const tree = run?.totals?.tree;
  const isOld = !!run && (isWaiting.value || run === leftOver.value);
  const column = useRef<HTMLDivElement>(null);
  const inspector = useRef<HTMLElement>(null);

  // Coming back from another view is no cause to scroll.
  const seenChanges = useRef(outputChanges.value);
  useLayoutEffect(() => {
    if (seenChanges.current !== outputChanges.value) bringIntoView(column.current);
  }, [outputChanges.value]);

  return (
    <div class={`column results ${isOld ? "old" : ""}`} ref={column}>
      {run ? (
        <>
          <Output run={run} onPick={() => bringIntoView(inspector.current)} />
          {!!tree?.length && <SearchTree key={run.number} run={run} tree={tree} />}
          <Inspector run={run} card={inspector} />
          <Branches
            onEmptied={() => column.current?.querySelector<HTMLElement>(".tokens")?.focus()}
          />
          <Events run={run} />
        </>
      ) : isWaiting.value ? (
        <AwaitedOutput />
      ) : (
        <Introduction />
      )}
    </div>
  );
}

function Introduction() {
  return (
    <div class="empty">
      <h2>Watch the model choose</h2>
      <p>
        The text streams in here, each token shaded by its probability. Pick one to see what every
        stage did to its candidates, or to branch off with another.
      </p>
    </div>
  );
}
