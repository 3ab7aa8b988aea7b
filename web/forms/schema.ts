// From a plugin's JSON Schema to the fields of its form.

import * as v from "valibot";
import { OTHERS, type Param } from "./params.ts";

// A plugin's schema can hold anything, so a keyword of the wrong type counts as absent.
const lenient = <S extends v.GenericSchema>(schema: S) => v.fallback(v.optional(schema), undefined);
const Keywords = v.object({
  $ref: lenient(v.string()),
  $defs: lenient(v.record(v.string(), v.unknown())),
  type: lenient(v.union([v.string(), v.array(v.string())])),
  description: lenient(v.string()),
  default: lenient(v.unknown()),
  enum: lenient(v.array(v.unknown())),
  minimum: lenient(v.number()),
  items: lenient(v.unknown()),
  properties: lenient(v.record(v.string(), v.unknown())),
  required: lenient(v.array(v.string())),
  additionalProperties: lenient(v.unknown()),
});
type Keywords = v.InferOutput<typeof Keywords>;
const keywordsOf = (schema: unknown): Keywords => v.parse(v.fallback(Keywords, {}), schema);

export function paramsOf(schema: unknown): Param[] {
  const root = keywordsOf(schema);
  const params = Object.entries(root.properties ?? {}).map(([name, property]): Param => {
    const own = keywordsOf(property);
    const shared = own.$ref ? keywordsOf(root.$defs?.[own.$ref.replace("#/$defs/", "")]) : own;
    const kind = kindOf(shared);
    // A list of lines has no default but the empty one, and its `[]` would invite JSON.
    const fallback = kind === "lines" ? undefined : (own.default ?? undefined);
    return {
      name,
      kind,
      description: own.description ?? shared.description,
      required: root.required?.includes(name),
      placeholder:
        kind === "text" && typeof fallback === "string" ? fallback : JSON.stringify(fallback),
      choices: (shared.enum ?? [true, false]).map((choice) => JSON.stringify(choice)),
      min: shared.minimum,
    };
  });
  if (root.additionalProperties === false) return params;
  const label = params.length ? "other params" : "params";
  return [...params, { name: OTHERS, label, kind: "json", placeholder: "{}" }];
}

function kindOf(schema: Keywords): Param["kind"] {
  const types = [schema.type].flat().filter((type) => type !== "null");
  const type = types.length === 1 ? types[0] : undefined;
  if (schema.enum || type === "boolean") return "choice";
  if (type === "number" || type === "integer") return type;
  if (type === "string") return "text";
  const itemType = type === "array" ? keywordsOf(schema.items).type : undefined;
  if (itemType === "number" || itemType === "integer") return "numbers";
  // No lines would mean the default, so a list that has one needs JSON to be emptied.
  const hasDefault = Array.isArray(schema.default) && schema.default.length > 0;
  return itemType === "string" && !hasDefault ? "lines" : "json";
}
