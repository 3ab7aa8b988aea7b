import { chat, DEFAULT_GENERATE, stage } from "../settings/defaults.ts";
import type { Context, Drafts, GenerateSettings } from "../settings/shape.ts";

export interface Example {
  title: string;
  plugin: string;
  settings: GenerateSettings;
}

function example(title: string, context: Context, plugin: string, drafts: Drafts): Example {
  const chain = [stage("plugin", plugin, drafts), ...DEFAULT_GENERATE.chain];
  return { title, plugin, settings: { context, chain, options: { max_tokens: "64", seed: "2" } } };
}

const CITY = `{
  "type": "object",
  "properties": {
    "city": {
      "type": "string",
      "maxLength": 30
    },
    "coastal": {"type": "boolean"}
  },
  "required": ["city", "coastal"],
  "additionalProperties": false
}`;

export const EXAMPLES = [
  example("Only JSON", chat("Describe the capital of France as JSON."), "json", { schema: CITY }),
  example(
    "No end token at first",
    { ...chat("What is the capital of France?"), prefill: "The capital of France is Paris." },
    "min-tokens",
    { count: "24" },
  ),
  example("A banned phrase", { ...DEFAULT_GENERATE.context, mode: "prompt" }, "ban-phrases", {
    phrases: "Paris",
  }),
];
