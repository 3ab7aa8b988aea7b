import type { Context } from "../settings/shape.ts";

export function contextFields({ model, mode, prompt, messages, prefill }: Context) {
  return {
    ...(model && { model }),
    ...(mode === "prompt" ? { prompt } : { messages, ...(prefill && { prefill }) }),
  };
}

export function contextPlaces({ mode }: Context): string[] {
  return mode === "prompt" ? ["model", "prompt"] : ["model", "messages", "prefill"];
}
