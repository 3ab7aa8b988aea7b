// Adding a reply to the chat, which may have been edited since the reply was asked for.

import { change, settings } from "../settings/store.ts";
import { undoable } from "../settings/undo.ts";
import type { Run } from "./run.ts";

const state = settings.generate;

/** The assistant's message, without the reasoning. Empty where there is none to add. */
export function messageOf({ settings: { context }, reply }: Run): string {
  if (context.mode !== "chat") return "";
  // A start that led to reasoning was a part of it.
  const continuesStart = context.prefill && !reply.reasoningLength.value;
  return continuesStart ? context.prefill + reply.text : reply.answer;
}

export function isInChat(run: Run): boolean {
  const later = state.value.context.messages.slice(run.settings.context.messages.length);
  return later.some(({ role, content }) => role === "assistant" && content === messageOf(run));
}

export function addToChat(run: Run): void {
  const [asked, now] = [run.settings.context, state.value.context];
  const messages = now.messages.slice(0, now.messages.findLastIndex(({ content }) => content) + 1);
  const count = asked.messages.length;
  const hasNextQuestion =
    messages[count]?.role === "user" &&
    messages[count - 1].content === asked.messages.at(-1)?.content;
  const reply = { role: "assistant" as const, content: messageOf(run) };
  messages.splice(hasNextQuestion ? count : messages.length, 0, reply);
  if (messages.at(-1) === reply) messages.push({ role: "user", content: "" });
  const prefill = now.prefill === asked.prefill ? "" : now.prefill;
  undoable("adding the reply", () =>
    change(state, { context: { ...now, mode: "chat", messages, prefill } }),
  );
}
