// Most tokenizers attach a space to the word after it, so a misplaced one changes a score a lot.

import type { Context } from "../settings/shape.ts";

/** The scripts that put no spaces between words. */
const UNSPACED =
  /[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}]/u;
const ENDS_IN_WORD = /[\p{L}\p{N}]\p{M}*$/u;
const STARTS_WITH_WORD = /^[\p{L}\p{N}]/u;
const STARTS_WITH_SPACE = /^\p{Zs}/u;

/** What is odd about the place where a continuation meets its context, if anything is. */
export function spacingHint({ mode, prompt, prefill }: Context, text: string): string | undefined {
  const [before, name] = mode === "prompt" ? [prompt, "prompt"] : [prefill, "reply"];
  if (mode === "chat" && !prefill) {
    return STARTS_WITH_SPACE.test(text)
      ? "A reply seldom starts with a space, so the leading space lowers this score."
      : undefined;
  }
  if (text && /\S $/.test(before.slice(-2))) {
    return `The ${name}'s last space is a token of its own. Use a leading space here instead.`;
  }
  const last = before.slice(-16).match(ENDS_IN_WORD)?.[0];
  const first = text.trimStart().match(STARTS_WITH_WORD)?.[0];
  if (!last || !first) return undefined;
  if (STARTS_WITH_SPACE.test(text) && UNSPACED.test(last) && UNSPACED.test(first)) {
    return "This script has no spaces between words, so the leading space lowers this score.";
  }
  if (text.startsWith(first) && !UNSPACED.test(last + first)) {
    return `With no space first, this joins the ${name}'s last word.`;
  }
  return undefined;
}
