// The fields of a form, and the values of what was typed in them.

import { Problem } from "../api/problem.ts";
import type { Drafts } from "../settings/shape.ts";

export interface Param {
  name: string;
  kind: "number" | "integer" | "choice" | "text" | "lines" | "json";
  label?: string;
  description?: string;
  required?: boolean;
  /** What applies while the field is empty. */
  placeholder?: string;
  /** Each as JSON. */
  choices?: string[];
  min?: number;
  slider?: { min: number; max: number; step: number };
}

/** The field for params that a schema allows and doesn't name. */
export const OTHERS = "*";

/** Empty fields are left out. Ranges are the server's to judge. */
export function valuesOf(params: Param[], drafts: Drafts, plugin?: string) {
  const entries = params.flatMap((param): [string, unknown][] => {
    const draft = draftOf(param, drafts);
    if (!draft) return [];
    try {
      const value = parse(param.kind, draft);
      if (param.name !== OTHERS) return [[param.name, value]];
      if (value?.constructor !== Object) throw new Error("Give a JSON object.");
      return Object.entries(value);
    } catch (error) {
      throw new Problem(Problem.from(error).message, { plugin, param: param.name });
    }
  });
  return Object.fromEntries(entries);
}

export function draftOf({ name }: Param, drafts: Drafts): string {
  return Object.hasOwn(drafts, name) ? drafts[name] : "";
}

function parse(kind: Param["kind"], draft: string): unknown {
  switch (kind) {
    case "number":
      if (draft.trim() && Number.isFinite(Number(draft))) return Number(draft);
      throw new Error("Give a number.");
    case "integer":
      if (draft.trim() && Number.isSafeInteger(Number(draft))) return Number(draft);
      throw new Error("Give a whole number, below 2^53.");
    case "text":
      return draft;
    case "lines":
      return draft.split("\n").filter(Boolean).map(unescapeLine);
    case "choice":
    case "json":
      return JSON.parse(draft);
  }
}

function unescapeLine(line: string): string {
  return line.replace(/\\[nt\\]/g, (sequence) => JSON.parse(`"${sequence}"`));
}
