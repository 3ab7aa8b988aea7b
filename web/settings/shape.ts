// What the forms hold. Values stay as they were typed, and are parsed when a request is made.

import * as v from "valibot";

export const ROLES = ["system", "user", "assistant"] as const;

const Drafts = v.record(v.string(), v.string());
export type Drafts = v.InferOutput<typeof Drafts>;

const Context = v.object({
  model: v.string(),
  mode: v.picklist(["prompt", "chat"]),
  prompt: v.string(),
  messages: v.array(v.object({ role: v.picklist(ROLES), content: v.string() })),
  prefill: v.string(),
});
export type Context = v.InferOutput<typeof Context>;

const Stage = v.object({
  kind: v.picklist(["native", "plugin"]),
  name: v.string(),
  /** Its name in `order`, which differs from `name` for a plugin that is listed twice. */
  id: v.string(),
  drafts: Drafts,
});
export type Stage = v.InferOutput<typeof Stage>;

const Chain = v.pipe(
  v.array(Stage),
  v.check((chain) => new Set(chain.map(({ id }) => id)).size === chain.length),
);

export const GenerateSettings = v.object({ context: Context, chain: Chain, options: Drafts });
export type GenerateSettings = v.InferOutput<typeof GenerateSettings>;

export const ScoreSettings = v.object({ context: Context, continuations: v.array(v.string()) });
export type ScoreSettings = v.InferOutput<typeof ScoreSettings>;

export const PlaygroundSettings = v.object({ logits: v.string(), chain: Chain, seed: v.number() });
export type PlaygroundSettings = v.InferOutput<typeof PlaygroundSettings>;

export const SHAPES = {
  generate: GenerateSettings,
  score: ScoreSettings,
  playground: PlaygroundSettings,
};
