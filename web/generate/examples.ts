import { chat, DEFAULT_GENERATE, stage } from "../settings/defaults.ts";
import type { Context, Drafts, GenerateSettings } from "../settings/shape.ts";

export interface Example {
  title: string;
  plugin: string;
  settings: GenerateSettings;
}

function example(
  title: string,
  context: Context,
  plugin: string,
  drafts: Drafts,
  maxTokens = 40,
): Example {
  const chain = [stage("plugin", plugin, drafts), ...DEFAULT_GENERATE.chain];
  const options = { max_tokens: String(maxTokens), seed: "2" };
  return { title, plugin, settings: { context, chain, options } };
}

function raw(prompt: string): Context {
  return { ...DEFAULT_GENERATE.context, mode: "prompt", prompt };
}

const WEATHER = "I looked outside, and the weather was";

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
  example(
    "A banned phrase",
    raw("The capital of France is"),
    "ban-phrases",
    { phrases: "Paris" },
    28,
  ),
  example("A beam search", raw("The Eiffel Tower is"), "beam-search", { width: "3" }, 9),
  example(
    "Away from sunshine",
    raw(WEATHER),
    "guidance",
    {
      negative_prompt: `What a warm, sunny, beautiful day! ${WEATHER}`,
      scale: "2",
    },
    16,
  ),
];
