// The runs and branches made since the page was loaded. One streams at a time.

import { batch, computed, effect, signal } from "@preact/signals";
import { key } from "../api/key.ts";
import { Problem } from "../api/problem.ts";
import type { Step, Token } from "../api/types.ts";
import { type PlacedProblem, place } from "../forms/places.ts";
import { settings } from "../settings/store.ts";
import { undoable } from "../settings/undo.ts";
import { spell } from "../tokens/spelling.ts";
import { generateBody, generatePlaces } from "./request.ts";
import { Run } from "./run.ts";
import { idsBefore } from "./written.ts";

export const runs = signal<Run[]>([]);
export const shownRun = signal<Run>();
export const streamingRun = signal<Run>();
export const problem = signal<PlacedProblem>();
/** Why a branch from the inspected token failed. */
export const branchProblem = signal<Problem>();
/** The ids that a step shows as kept, and that a plugin banned once a branch had written them. */
export const lateBans = new WeakMap<Step, number[]>();
/** The run that stayed on screen because a newer one gave nothing. */
export const leftOver = signal<Run>();
/** Counts the times that the output was asked for or replaced, so that it can come into view. */
export const outputChanges = signal(0);

/** Whether a run has been asked for, and has nothing to show yet. */
export const isWaiting = computed(() => streamingRun.value?.hasOwnTokens.value === false);

/** The operator's stages, which only a step reveals. A string, so that it changes only once. */
export const policy = computed(() => {
  const steps = runs.value.map((run) => run.tokens.value.find(({ step }) => step)?.step);
  const names = steps.findLast(Boolean)?.stages.map(({ name }) => name) ?? [];
  return names.filter((name) => name.startsWith("policy:")).join(", ");
});

let lastNumber = 0;

// A problem is about the settings and the key as they were, or about the token that was inspected.
effect(() => {
  settings.generate.value;
  key.value;
  problem.value = undefined;
});
effect(() => {
  key.value;
  shownRun.value?.cursor.index.value;
  branchProblem.value = undefined;
});

export function report(error: unknown): void {
  problem.value = place(Problem.from(error), generatePlaces(settings.generate.value));
}

export async function generate(): Promise<void> {
  try {
    // The server tells its seed only at the end, too late to branch a run that was stopped.
    const [seed] = crypto.getRandomValues(new Uint32Array(1));
    const body = generateBody(settings.generate.value);
    body.seed ??= seed;
    const run = new Run(lastNumber + 1, settings.generate.value, body);
    if (!(await follow(run)) && !streamingRun.value) leftOver.value = shownRun.value;
  } catch (error) {
    leftOver.value = shownRun.value;
    report(error);
  }
}

/** Repeats the parent's own request, whatever the form holds by now. */
export async function branch(parent: Run, index: number, token: Token): Promise<void> {
  const shared = idsBefore(parent.tokens.value, index) ?? [];
  const body = { ...parent.body, forced: [...shared, token.id] };
  const fork = { parent, position: shared.length, token };
  try {
    await follow(new Run(lastNumber + 1, parent.settings, body, fork));
  } catch (error) {
    batch(() => {
      shownRun.value = parent;
      parent.cursor.pick(index);
    });
    const ban = explainBan(Problem.from(error), token);
    const { step } = parent.tokens.value[index];
    if (ban && step) lateBans.set(step, [...(lateBans.get(step) ?? []), token.id]);
    branchProblem.value = ban ?? Problem.from(error);
  }
}

/** The server gives only the id of a banned token, and the table had shown it as kept. */
function explainBan(problem: Problem, token: Token): Problem | undefined {
  const stage = problem.message.match(`(\`.+\`) banned the forced token ${token.id}\\b`)?.[1];
  if (!stage) return undefined;
  return new Problem(
    `${stage} bans “${spell(token)}” here. It let the token pass at first, and went back once ` +
      "it had seen the text.",
    problem.details,
  );
}

export function show(run: Run): void {
  batch(() => {
    shownRun.value = run;
    leftOver.value = undefined;
    outputChanges.value++;
  });
}

export function forgetOthers(): void {
  if (streamingRun.value !== shownRun.value) streamingRun.value?.stop();
  const dropped = runs.value.filter((run) => run !== shownRun.value);
  const redo = () => {
    runs.value = runs.value.filter((run) => run === shownRun.value || !dropped.includes(run));
  };
  const undo = () => {
    runs.value = [...new Set([...runs.value, ...dropped])].sort((a, b) => a.number - b.number);
  };
  undoable("dropping the other runs", () => {
    redo();
    return { undo, redo };
  });
}

export function forgetAll(): void {
  streamingRun.value?.stop();
  batch(() => {
    runs.value = [];
    shownRun.value = streamingRun.value = leftOver.value = problem.value = undefined;
  });
}

/**
 * A run takes the place of the shown one only once it has something to show. Returns whether it
 * came to that. If it failed before, its problem is thrown.
 */
async function follow(run: Run): Promise<boolean> {
  streamingRun.value?.stop();
  batch(() => {
    problem.value = branchProblem.value = undefined;
    streamingRun.value = run;
    if (!run.fork) outputChanges.value++;
  });
  let isAdopted = false;
  const adopt = () => {
    if (isAdopted || streamingRun.peek() !== run) return;
    isAdopted = true;
    lastNumber = run.number;
    runs.value = [...runs.peek(), run];
    show(run);
  };
  const unsubscribe = run.hasOwnTokens.subscribe((hasTokens) => hasTokens && adopt());
  const ending = await run.start();
  unsubscribe();
  if (streamingRun.value !== run) return isAdopted;
  batch(() => {
    if (run.totals) adopt();
    streamingRun.value = undefined;
  });
  if (ending instanceof Problem && !isAdopted) throw ending;
  return isAdopted;
}
