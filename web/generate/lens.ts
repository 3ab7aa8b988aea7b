// What the model would say at a token if it stopped after each of its layers: the "logit lens".

import { post } from "../api/http.ts";
import type { Candidate, Token } from "../api/types.ts";
import { contextFields } from "../forms/context.ts";
import type { Run } from "./run.ts";

/** Enough to follow the chosen token on its way up. */
export const LISTED = 100;

/** Yields each layer's best candidates after `written`. One request is out at a time. */
export async function* readLayers(
  run: Run,
  written: number[],
  layers: number,
  signal: AbortSignal,
): AsyncGenerator<Candidate[]> {
  const prompt = [...(await promptOf(run, signal)), ...written];
  for (let layer = 0; layer < layers; layer++) {
    const body = { model: run.body.model, prompt, layer, limit: LISTED };
    const reply = await post<{ candidates: Candidate[] }>({ route: "v1/logits", body }, signal);
    yield reply.candidates;
  }
}

async function promptOf(run: Run, signal: AbortSignal): Promise<number[]> {
  const request = { route: "v1/tokenize", body: contextFields(run.settings.context) };
  const { pieces } = await post<{ pieces: Required<Token>[] }>(request, signal);
  const ids = pieces.map(({ id }) => id);
  return wasHealed(run, pieces[pieces.length - 1]) ? ids.slice(0, -1) : ids;
}

/** A healed token takes the place of the prompt's last, and the reply's text doesn't repeat that. */
function wasHealed({ tokens, reply }: Run, last: Required<Token>): boolean {
  const first = tokens.value.find(({ takenBy }) => !takenBy);
  const beginsWithLast = last.bytes.every((byte, at) => first?.token?.bytes?.[at] === byte);
  return beginsWithLast && !reply.text.startsWith(first?.text ?? "");
}
