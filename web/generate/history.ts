// The runs and branches made since the page was loaded. One streams at a time.

import { batch, computed, signal } from "@preact/signals";
import { Problem } from "../api/problem.ts";
import type { Token } from "../api/types.ts";
import { type PlacedProblem, place } from "../forms/places.ts";
import { settings } from "../settings/store.ts";
import { spell } from "../tokens/spelling.ts";
import { generateBody, generatePlaces } from "./request.ts";
import { Run } from "./run.ts";

export const BRANCH_PLACE = "branch";

export const runs = signal<Run[]>([]);
export const shownRun = signal<Run>();
export const streamingRun = signal<Run>();
export const problem = signal<PlacedProblem>();

/** The operator's stages, which only a step reveals. A string, so that it changes only once. */
export const policy = computed(() => {
  const steps = runs.value.map((run) => run.tokens.value.at(0)?.step);
  const names = steps.findLast(Boolean)?.stages.map(({ name }) => name) ?? [];
  return names.filter((name) => name.startsWith("policy:")).join(", ");
});

// A problem is about the settings as they were.
settings.generate.subscribe(() => {
  problem.value = undefined;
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
    await follow(new Run(nextNumber(), settings.generate.value.context, body));
  } catch (error) {
    report(error);
  }
}

/** Repeats the parent's own request, whatever the form holds by now. */
export async function branch(parent: Run, index: number, token: Token): Promise<void> {
  const shared = parent.tokens.value.slice(0, index).map((kept) => kept.token.id);
  const body = { ...parent.body, forced: [...shared, token.id] };
  try {
    await follow(new Run(nextNumber(), parent.context, body, { parent, index, token }));
  } catch (error) {
    problem.value = { problem: explainBan(Problem.from(error), token), place: BRANCH_PLACE };
  }
}

/** The server gives only the id of a banned token, and the table had shown it as kept. */
function explainBan(problem: Problem, token: Token): Problem {
  const stage = problem.message.match(`(\`.+\`) banned the forced token ${token.id}\\b`)?.[1];
  if (!stage) return problem;
  return new Problem(
    `${stage} bans “${spell(token)}” here. A plugin can let a token pass, then go back and ban ` +
      "it once it has seen the text, so the table may still list it.",
    problem.details,
  );
}

export function forgetOthers(): void {
  if (streamingRun.value !== shownRun.value) streamingRun.value?.stop();
  runs.value = runs.value.filter((run) => run === shownRun.value);
}

function nextNumber(): number {
  return (runs.value.at(-1)?.number ?? 0) + 1;
}

/** A run that fails before its first token is dropped, and its problem is thrown. */
async function follow(run: Run): Promise<void> {
  streamingRun.value?.stop();
  batch(() => {
    problem.value = undefined;
    runs.value = [...runs.value, run];
    shownRun.value = streamingRun.value = run;
  });
  const ending = await run.start();
  if (streamingRun.value === run) streamingRun.value = undefined;
  if (!(ending instanceof Problem) || run.hasOwnTokens) return;
  batch(() => {
    runs.value = runs.value.filter((other) => other !== run);
    if (shownRun.value === run) shownRun.value = run.fork?.parent ?? runs.value.at(-1);
  });
  throw ending;
}
