import { Logits } from "./logits";
import { Sequence, Token } from "./sequence";
import { tokenize } from "./vocab";

/** A text that must come next, from where the sequence was when this was made. `new Forced()` is none. */
export class Forced {
  /** The generated tokens before it, and then its own. */
  private path: Token[] = [];
  private start: i32 = 0;

  /** Null if the vocabulary can't spell the text. */
  static of(sequence: Sequence, text: string): Forced | null {
    const tokens = tokenize(text);
    if (tokens === null) return null;
    const before = sequence.generated();
    const forced = new Forced();
    forced.path = before.concat(tokens);
    forced.start = before.length;
    return forced;
  }

  /** Its tokens that are still due, which make a good `draft`. None after a rewind to before its start. */
  rest(sequence: Sequence): Token[] {
    const count = sequence.tokens.length - sequence.promptLength;
    if (count < this.start || count >= this.path.length) return [];
    for (let index = 0; index < count; index++) {
      if (sequence.tokens[sequence.promptLength + index] !== this.path[index]) return [];
    }
    return this.path.slice(count);
  }

  /** For `step`: allows only its next token, if one is due. Returns whether one is. */
  apply(sequence: Sequence, logits: Logits): bool {
    const rest = this.rest(sequence);
    if (rest.length > 0) logits.keepOnly([rest[0]]);
    return rest.length > 0;
  }
}
