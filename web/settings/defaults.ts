import type {
  Context,
  Drafts,
  GenerateSettings,
  PlaygroundSettings,
  ScoreSettings,
  Stage,
} from "./shape.ts";

export function stage(kind: Stage["kind"], name: string, drafts: Drafts = {}): Stage {
  return { kind, name, id: name, drafts };
}

export function chat(content: string): Context {
  const prompt = "The capital of France is";
  return { model: "", mode: "chat", prompt, messages: [{ role: "user", content }], prefill: "" };
}

export const DEFAULT_GENERATE: GenerateSettings = {
  context: chat("Describe the sea in one sentence."),
  chain: [
    stage("native", "temperature", { temperature: "0.8" }),
    stage("native", "top_k", { top_k: "40" }),
    stage("native", "top_p", { top_p: "0.9" }),
    stage("native", "min_p"),
  ],
  options: { max_tokens: "128" },
};

export const DEFAULT_SCORE: ScoreSettings = {
  context: { ...chat("What is the capital of France?"), mode: "prompt" },
  continuations: [" Paris.", " Lyon.", " a city on the river Seine."],
};

export const DEFAULT_PLAYGROUND: PlaygroundSettings = {
  logits: "3, 2.5, 2, 1, 0, -1",
  chain: [
    stage("native", "temperature", { temperature: "1.5" }),
    stage("native", "top_k", { top_k: "5" }),
    stage("native", "top_p", { top_p: "0.8" }),
    stage("native", "min_p"),
  ],
  seed: 2,
};

export const DEFAULTS = {
  generate: DEFAULT_GENERATE,
  score: DEFAULT_SCORE,
  playground: DEFAULT_PLAYGROUND,
};
