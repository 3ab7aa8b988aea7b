// The one undo, for each step that replaces or removes what was typed. Typing has the browser's own.

import { batch, computed, type Signal } from "@preact/signals";
import * as v from "valibot";
import { stored } from "../storage.ts";
import { revert, same } from "./revert.ts";
import { SHAPES } from "./shape.ts";
import { settings, VIEWS, view } from "./store.ts";

const MOST_STEPS = 50;
/** The steps share the tab's storage with the settings, which must always find room. */
const MOST_CHARACTERS = 500_000;

const Step = v.object({
  label: v.string(),
  view: v.picklist(VIEWS),
  before: v.unknown(),
  after: v.unknown(),
  /** Whether `before` has edits that were made after the step that this one took back. */
  holdsEdits: v.boolean(),
});
type Step = v.InferOutput<typeof Step>;
const Steps = v.array(
  v.pipe(
    Step,
    v.check((step) => v.is(SHAPES[step.view], step.before)),
  ),
);

const done = stored<Step[]>("sessionStorage", "undo", Steps, []);
const undone = stored<Step[]>("sessionStorage", "redo", Steps, []);

export const undoLabel = computed(() => done.value.at(-1)?.label);
export const redoLabel = computed(() => undone.value.at(-1)?.label);

/** Runs a change of the settings. The label follows the word "Undo": "removing message 2". */
export function undoable(label: string, change: () => void): void {
  const earlier = VIEWS.map((view) => ({ view, before: settings[view].peek() }));
  batch(() => {
    change();
    for (const { view, before } of earlier) {
      const after = settings[view].peek();
      if (same(before, after)) continue;
      push(done, { label, view, before, after, holdsEdits: false });
      // A new step ends the chance to redo, but for edits that have no other copy.
      undone.value = undone.value.filter(({ holdsEdits }) => holdsEdits);
    }
  });
}

export const undo = () => takeBack(done, undone);
export const redo = () => takeBack(undone, done);

/** Taking a step back is a step too, so whatever it overwrites can be had again. */
function takeBack(from: Signal<Step[]>, to: Signal<Step[]>): void {
  const step = from.value.at(-1);
  if (!step) return;
  const state = settings[step.view];
  const now = state.value;
  // The two can clash, as when a stage was removed and then added anew.
  const merged = v.safeParse(SHAPES[step.view], revert(step.before, step.after, now));
  const after = merged.success ? merged.output : v.parse(SHAPES[step.view], step.before);
  batch(() => {
    from.value = from.value.slice(0, -1);
    push(to, { ...step, before: now, after, holdsEdits: !same(now, step.after) });
    state.value = after;
  });
  if (view.value !== step.view) location.hash = step.view;
}

function push(steps: Signal<Step[]>, step: Step): void {
  const kept = [...steps.value, step].slice(-MOST_STEPS);
  while (kept.length > 1 && JSON.stringify(kept).length > MOST_CHARACTERS) kept.shift();
  steps.value = kept;
}
