// The text of a reply, and where among its tokens the reasoning gives way to the answer.

import { signal } from "@preact/signals";
import type { Piece } from "../api/types.ts";

export class Reply {
  /** It has no end token or stop string. */
  text = "";
  answer = "";
  /** How many tokens come before the answer: 0 without reasoning, and Infinity until it ends. */
  readonly reasoningLength = signal(0);

  /** `spelled` has the text of each of the piece's tokens, and `before` tokens came earlier. */
  add(piece: Piece, spelled: string[], before: number): void {
    if (piece.reasoning && !this.answer) this.reasoningLength.value = Infinity;
    if (piece.answer && this.reasoningLength.value === Infinity) {
      const offset = piece.text.lastIndexOf(piece.answer);
      this.reasoningLength.value = before + tokenAt(offset, piece.text, spelled);
    }
    this.text += piece.text;
    this.answer += piece.answer ?? "";
  }
}

function tokenAt(offset: number, text: string, spelled: string[]): number {
  let read = 0;
  for (const [index, token] of spelled.entries()) {
    // The text lacks control tokens, and a stop string may have cut the last token short.
    if (text.startsWith(token, read) || token.startsWith(text.slice(read))) read += token.length;
    if (read > offset) return index;
  }
  // The answer began in an earlier piece, and was held back because it looked like a tag.
  return -1;
}
