// The fields of a form, and the values of what was typed in them.

import { Problem } from "../api/problem.ts";
import type { Drafts } from "../settings/shape.ts";
import { isObject, orderedObject, parseJson } from "./json.ts";
import { parseInteger, parseList, parseNumber } from "./numbers.ts";

export interface Param {
  name: string;
  kind: "number" | "integer" | "numbers" | "choice" | "text" | "lines" | "json";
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
      if (!isObject(value)) throw new Error("Give a JSON object.");
      return Object.entries(value);
    } catch (error) {
      throw new Problem(Problem.from(error).message, { plugin, param: param.name });
    }
  });
  return orderedObject(entries);
}

export function draftOf({ name }: Param, drafts: Drafts): string {
  return Object.hasOwn(drafts, name) ? drafts[name] : "";
}

function parse(kind: Param["kind"], draft: string): unknown {
  switch (kind) {
    case "number":
      return parseNumber(draft);
    case "integer":
      return parseInteger(draft);
    case "numbers":
      return parseList(draft).map(({ text, value }) => {
        if (!Number.isFinite(value)) throw new Error(`\`${text}\` is out of range.`);
        return value;
      });
    case "text":
      return draft;
    case "lines":
      return draft.split("\n").filter(Boolean).map(unescapeLine);
    case "choice":
    case "json":
      return parseJson(draft);
  }
}

function unescapeLine(line: string): string {
  return line.replace(/\\[nt\\]/g, (sequence) => JSON.parse(`"${sequence}"`));
}
