import type { Context } from "../settings/shape.ts";

export function contextFields({ model, mode, prompt, messages, prefill }: Context) {
  return {
    ...(model && { model }),
    ...(mode === "prompt" ? { prompt } : { messages, ...(prefill && { prefill }) }),
  };
}

export function contextPlaces({ mode, messages }: Context): string[] {
  if (mode === "prompt") return ["model", "prompt"];
  return ["model", "messages", ...messages.map((_, index) => `messages[${index}]`), "prefill"];
}
