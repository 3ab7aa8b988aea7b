// The tokens of a run in the order in which they were written, with those that were taken back.

import type { Rewind, Step, Token } from "../api/types.ts";

export interface Written {
  /** Its place in the text as that stood, from 0. */
  position: number;
  /** The characters that end in this token. */
  text: string;
  /** Absent for tokens that the operator's policy hides, which share one entry. */
  token?: Token;
  /** The model's own. Unknown for a token that was taken back, and is far down the list. */
  probability?: number;
  step?: Step;
  /** Whether the user chose it, by branching. */
  isGiven?: boolean;
  /** The stage that took it back. */
  takenBy?: string;
  /** Whether it is the token at which that stage went back. */
  endsRewind?: boolean;
}

export function textDecoder(): (token: Token) => string {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  return ({ bytes = [] }) => decoder.decode(Uint8Array.from(bytes), { stream: true });
}

/** A rewind inside text that a later one took back goes to its place in that text. */
export function takenBack(rewinds: Rewind[]): Written[] {
  let stretches: Written[][] = [];
  for (const rewind of rewinds) {
    const start = rewind.pos - 1;
    const inner = stretches.filter(([first]) => first.position > start);
    // The sort is stable, so of the tries at one position the oldest stays first.
    const parts = [...inner, ...tokensOf(rewind).map((token) => [token])];
    const stretch = parts.sort(([a], [b]) => a.position - b.position).flat();
    stretches = [...stretches.filter(([first]) => first.position <= start), stretch];
  }
  return stretches.flat();
}

function tokensOf({ by, pos, count, steps }: Rewind): Written[] {
  const decode = textDecoder();
  const tokens = steps.map((step, offset) => ({
    position: pos - 1 + offset,
    text: decode(step.chosen),
    token: step.chosen,
    probability: step.stages[0].candidates.find(({ id }) => id === step.chosen.id)?.probability,
    step,
    takenBy: by,
    endsRewind: offset === count - 1,
  }));
  const hidden = count - steps.length;
  if (!hidden) return tokens;
  const text = hidden === 1 ? "hidden token" : `${hidden} hidden tokens`;
  return [...tokens, { position: pos - 1 + steps.length, text, takenBy: by, endsRewind: true }];
}

/** The ids that the model had written before `tokens[index]`, unless one of them is hidden. */
export function idsBefore(tokens: Written[], index: number): number[] | undefined {
  const ids: number[] = [];
  for (const { position, token } of tokens.slice(0, index)) {
    // Each token stands in the place of all that was written from its position on.
    ids.length = position;
    if (token) ids.push(token.id);
  }
  const before = ids.slice(0, tokens[index].position).filter(Number.isInteger);
  return before.length === tokens[index].position ? before : undefined;
}
