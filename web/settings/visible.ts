// A view's settings, without what its form doesn't show.

import { describe } from "../chain/stages.ts";
import type { Context, Stage } from "./shape.ts";
import { settings, type View } from "./store.ts";

export function visibleSettings(view: View): object {
  const held = settings[view].value;
  return {
    ...held,
    ...("context" in held && { context: visibleContext(held.context) }),
    ...("chain" in held && { chain: held.chain.map(visibleStage) }),
  };
}

/** The other mode is blanked, not left out, so that the link's format stays the same. */
function visibleContext(context: Context): Context {
  if (context.mode === "chat") return { ...context, prompt: "" };
  return { ...context, messages: [{ role: "user", content: "" }], prefill: "" };
}

/** A stage that this server or key lacks has no fields. */
function visibleStage(stage: Stage): Stage {
  const names = describe(stage)?.params.map(({ name }) => name) ?? [];
  const drafts = Object.entries(stage.drafts).filter(([name]) => names.includes(name));
  return { ...stage, drafts: Object.fromEntries(drafts) };
}
