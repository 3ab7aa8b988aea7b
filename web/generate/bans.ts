// Foresees which tokens `ban-phrases` would take back, since a step shows them as kept.
// The plugin knows more spellings than this does, so a token that passes here may still be banned.

import * as v from "valibot";
import type { Token } from "../api/types.ts";
import type { Body } from "./request.ts";
import { textDecoder, type Written } from "./written.ts";

const BanPhrases = v.object({
  name: v.literal("ban-phrases"),
  scope: v.optional(v.literal("all")),
  params: v.object({
    phrases: v.pipe(v.array(v.string()), v.nonEmpty()),
    ignore_case: v.optional(v.boolean(), true),
    whole_words: v.optional(v.boolean(), false),
  }),
});
type Params = v.InferOutput<typeof BanPhrases>["params"];

/** The plugin holds no more tokens than this. */
const MOST_HELD = 256;
/** Perhaps a control token, whose spelling the plugin doesn't read. */
const MARKUP = /^(<.+>|\[.+\])$/;
/** Stands for such a token. It matches no phrase, and no word is sure to end beside it. */
const UNKNOWN = "\ufffd";
/** Scripts that have no spaces, so that a word may end after any character. */
const UNSPACED = String.raw`[\u0e00-\u0eff\u2e80-\u9fff\u{20000}-\u{3ffff}]`;
const IN_WORD = String.raw`(?!${UNSPACED})[\p{Alpha}\p{M}\p{Nd}\p{Pc}\p{Join_C}${UNKNOWN}]`;
const EDGE = `(?:(?<!${IN_WORD})|(?!${IN_WORD}))`;

/** Tells whether a token in the place of `tokens[index]` would complete one of the body's phrases. */
export function phraseBan(body: Body, tokens: Written[], index: number): (token: Token) => boolean {
  const isFinal = tokens[index].position + 1 === body.max_tokens;
  const lists = (body.plugins ?? []).flatMap((plugin) => {
    const { success, output } = v.safeParse(BanPhrases, plugin);
    return success ? [output.params] : [];
  });
  if (!lists.length) return () => false;
  const before = tokens
    .slice(0, index)
    .flatMap(({ token, takenBy }) => (token && !takenBy ? [token] : []))
    .slice(-MOST_HELD);
  // A phrase that already stands in the text says nothing about the next token.
  const patterns = lists
    .filter((params) => !patternOf(params, false).test(textOf(before)))
    .map((params) => patternOf(params, isFinal));
  return (token) => patterns.some((pattern) => pattern.test(textOf([...before, token])));
}

function textOf(tokens: Token[]): string {
  const texts = tokens.map(textDecoder());
  return texts.map((text) => (MARKUP.test(text) ? UNKNOWN : text)).join("");
}

/** With `isFinal`, no text follows that could make a longer word of the last one. */
function patternOf({ phrases, ignore_case, whole_words }: Params, isFinal: boolean): RegExp {
  // An accent makes another letter of the one before it.
  const any = String.raw`(?:${phrases.map(sourceOf).join("|")})(?![\p{M}\u1160-\u11ff])`;
  const cannotGrow = isFinal ? "" : `(?!(?<=${IN_WORD})$)`;
  return new RegExp(whole_words ? EDGE + any + EDGE + cannotGrow : any, ignore_case ? "iu" : "u");
}

/** Whitespace between words stands for any. */
function sourceOf(phrase: string): string {
  return phrase
    .replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
    .replace(/(?<=\S)\p{White_Space}+(?=\S)/gu, String.raw`\p{White_Space}+`);
}
