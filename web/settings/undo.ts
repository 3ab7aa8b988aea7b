// The one undo, for each step that replaces or removes work. Typing has the browser's own.

import { batch, computed, type Signal } from "@preact/signals";
import * as v from "valibot";
import { stored } from "../storage.ts";
import { revert, same } from "./revert.ts";
import { SHAPES } from "./shape.ts";
import { settings, VIEWS, type View, view } from "./store.ts";

const MOST_STEPS = 50;
/** The steps share the tab's storage with the settings, which must always find room. */
const MOST_CHARACTERS = 500_000;

/** For what a step does outside the settings. */
interface Reversal {
  undo(): void;
  redo(): void;
}

interface Step {
  label: string;
  view: View;
  before: unknown;
  after: unknown;
  /** Whether `before` has edits that were made after the step that this one took back. */
  holdsEdits: boolean;
  reversal?: Reversal;
}

const StoredSteps = v.pipe(
  v.array(
    v.object({
      label: v.string(),
      view: v.picklist(VIEWS),
      before: v.unknown(),
      after: v.unknown(),
      holdsEdits: v.boolean(),
    }),
  ),
  // Only the settings outlive a reload.
  v.filterItems(({ view, before, after }) => v.is(SHAPES[view], before) && !same(before, after)),
);

const done = stored<Step[]>("sessionStorage", "undo", StoredSteps, []);
const undone = stored<Step[]>("sessionStorage", "redo", StoredSteps, []);

export const undoLabel = computed(() => done.value.at(-1)?.label);
export const redoLabel = computed(() => undone.value.at(-1)?.label);

/**
 * Runs a change of the shown view's settings. The label follows the word "Undo", as in "removing
 * message 2". A change of anything else returns the way to reverse it.
 */
export function undoable(label: string, change: (() => void) | (() => Reversal)): void {
  const state = settings[view.value];
  const before = state.value;
  batch(() => {
    const reversal = change() ?? undefined;
    if (!reversal && same(before, state.value)) return;
    push(done, {
      label,
      view: view.value,
      before,
      after: state.value,
      holdsEdits: false,
      reversal,
    });
    // A new step ends the chance to redo, but for edits that have no other copy.
    undone.value = undone.value.filter(({ holdsEdits }) => holdsEdits);
  });
}

export const undo = () => takeBack(done, undone, "undo");
export const redo = () => takeBack(undone, done, "redo");

/** Taking a step back is a step too, so whatever it overwrites can be had again. */
function takeBack(from: Signal<Step[]>, to: Signal<Step[]>, way: keyof Reversal): void {
  const step = from.value.at(-1);
  if (!step) return;
  const state = settings[step.view];
  const now = state.value;
  // The edits made since can clash with it, as when a stage was removed and then added anew.
  const merged = v.safeParse(SHAPES[step.view], revert(step.before, step.after, now));
  const after = merged.success ? merged.output : v.parse(SHAPES[step.view], step.before);
  batch(() => {
    from.value = from.value.slice(0, -1);
    step.reversal?.[way]();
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
