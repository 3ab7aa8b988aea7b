import { useComputed } from "@preact/signals";
import { ignoreRepeatedClicks } from "../shell/clicks.ts";
import { Icon } from "../shell/Icon.tsx";
import { spell } from "../tokens/spelling.ts";
import { forgetOthers, runs, show, shownRun } from "./history.ts";
import type { Run } from "./run.ts";

const PREVIEW_TOKENS = 24;

/** `onEmptied` is called when this list goes, which takes the focus with it. */
export function Branches({ onEmptied }: { onEmptied: () => void }) {
  const all = runs.value;
  if (all.length < 2) return null;
  const roots = all.filter(({ fork }) => !fork || !all.includes(fork.parent));
  const keepOne = () => {
    ignoreRepeatedClicks();
    onEmptied();
    forgetOthers();
  };
  return (
    <section class="card branches" aria-label="Runs and branches">
      <header>
        <h2>Runs and branches</h2>
        <button type="button" class="quiet" onClick={keepOne}>
          Keep only this one
        </button>
      </header>
      <Tree level={roots.toReversed()} />
    </section>
  );
}

function Tree({ level }: { level: Run[] }) {
  if (!level.length) return null;
  return (
    <ul>
      {level.map((run) => (
        <li key={run.number}>
          <Entry run={run} />
          <Tree level={runs.value.filter(({ fork }) => fork?.parent === run)} />
        </li>
      ))}
    </ul>
  );
}

function Entry({ run }: { run: Run }) {
  const { fork } = run;
  const preview = useComputed(() => {
    const start = fork ? fork.position + 1 : 0;
    const tokens = run.tokens.value.filter(
      ({ position, takenBy }) => !takenBy && position >= start && position < start + PREVIEW_TOKENS,
    );
    return tokens.map(({ text }) => text).join("");
  });
  return (
    <button type="button" aria-current={run === shownRun.value} onClick={() => show(run)}>
      {fork && <Icon name="branch" />}
      <b>{fork ? `Token ${fork.position + 1}` : `Run ${run.number}`}</b>{" "}
      {fork && <code>{spell(fork.token)}</code>}
      <span class="preview">{preview}</span>
    </button>
  );
}
