// What Zod asks for, Zod parses: through the `openai` package, at temperature 1.

import assert from "node:assert/strict";
import { test } from "node:test";
import OpenAI from "openai";
import { zodResponseFormat } from "openai/helpers/zod";
import { z } from "zod";

const baseURL = `${process.env.LOGITBOX_URL}/v1`;
const api = new OpenAI({ baseURL, apiKey: "unused", maxRetries: 0 });

const Chain = z.object({
  get rest() {
    return Chain.nullable();
  },
});
const cat = z.object({ kind: z.literal("cat"), lives: z.int().min(0).max(9) });
const dog = z.object({ kind: z.literal("dog"), barks: z.boolean() });

// Each with an example, since the model sees no schema and a free text may go on for long.
const fields = {
  string: [z.string(), "cat"],
  affixed: [z.string().startsWith("a").endsWith("z").max(6), "abz"],
  regex: [z.string().regex(/^(?!0)\d{3}$/), "123"],
  number: [z.number(), 2.5],
  price: [z.number().positive().max(99.99).multipleOf(0.01), 2.5],
  int: [z.int(), 7],
  boolean: [z.boolean(), true],
  literal: [z.literal(["a", 2]), "a"],
  enum: [z.enum(["red", "green"]), "red"],
  nullable: [z.number().nullable(), null],
  email: [z.email(), "ann@example.org"],
  url: [z.url(), "https://a.org/"],
  uuid: [z.uuid(), "123e4567-e89b-42d3-a456-426614174000"],
  datetime: [z.iso.datetime(), "2024-02-29T10:00:00Z"],
  date: [z.iso.date(), "2024-02-29"],
  time: [z.iso.time(), "10:00:00"],
  duration: [z.iso.duration(), "PT5M"],
  ipv4: [z.ipv4(), "10.0.0.1"],
  hostname: [z.hostname(), "a.org"],
  base64: [z.base64(), "Y2F0"],
  array: [z.array(z.int()).min(1), [1, 2]],
  tuple: [z.tuple([z.string(), z.boolean()]), ["a", true]],
  record: [z.record(z.string(), z.int()), { a: 1 }],
  keyed: [z.record(z.enum(["a", "b"]), z.boolean()), { a: true, b: false }],
  union: [z.union([z.string(), z.int()]), 7],
  discriminated: [z.discriminatedUnion("kind", [cat, dog]), { kind: "dog", barks: true }],
  intersection: [z.intersection(z.int().min(3), z.int().max(5)), 4],
  recursive: [Chain, { rest: { rest: null } }],
};

/** The helper's, or Zod's own schema for a type that the helper refuses, as OpenAI's server does. */
function responseFormat(Answer) {
  try {
    return zodResponseFormat(Answer, "answer");
  } catch {
    return { type: "json_schema", json_schema: { name: "answer", schema: z.toJSONSchema(Answer) } };
  }
}

for (const [name, [type, value]] of Object.entries(fields)) {
  test(`a field of the type ${name} is parsed`, async () => {
    const Answer = z.object({ value: type });
    const { choices } = await api.chat.completions.create({
      model: "test",
      messages: [{ role: "user", content: `Repeat this: ${JSON.stringify({ value })}` }],
      response_format: responseFormat(Answer),
      temperature: 1,
      seed: 1,
      n: 2,
    });
    for (const { message } of choices) {
      assert.ok(Answer.safeParse(JSON.parse(message.content)).success, message.content);
    }
  });
}
