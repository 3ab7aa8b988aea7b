import { Verdict } from "./plugin";
import { Spelling } from "./spelling";

/** An index into the model's vocabulary, and into the logit vector. */
export type Token = u32;

/** The tokens so far. The SDK keeps it up to date, through rewinds too. */
export class Sequence {
  readonly promptLength: i32;
  /** Of as many generated tokens as have been asked about. */
  private readonly spelledSoFar: Spelling = new Spelling();

  constructor(
    /** The prompt, then the generated tokens. */
    readonly tokens: Token[],
    /** The most that can be generated. */
    readonly maxTokens: i32,
  ) {
    this.promptLength = tokens.length;
  }

  /** A copy. */
  prompt(): Token[] {
    return this.tokens.slice(0, this.promptLength);
  }

  /** A copy. */
  generated(): Token[] {
    return this.tokens.slice(this.promptLength);
  }

  /** A copy of the generated text. It can end inside a character. */
  bytes(): u8[] {
    return this.spelled().bytes.slice();
  }

  /**
   * The generated text, without a last character that is incomplete. Each byte that is no part of a
   * character becomes `?`.
   */
  text(): string {
    return this.spelled().decode();
  }

  /** The place in `bytes()` of an index in `text()`, which counts UTF-16 units. */
  byteAt(index: i32): i32 {
    return String.UTF8.byteLength(this.text().substring(0, index));
  }

  /** How many of the newest tokens it takes to cover the generated text from this byte on. */
  tokensFrom(byte: i32): i32 {
    const ends = this.spelled().ends;
    let first = ends.length;
    while (first > 0 && ends[first - 1] > byte) first--;
    return ends.length - first;
  }

  /** Keeps the text from this byte on from the client, so that `rewindTo` can reach it. */
  holdFrom(byte: i32): Verdict {
    return Verdict.hold(this.tokensFrom(byte));
  }

  /** Takes back the token that has this byte, and all after it. The earlier ones must have been held. */
  rewindTo(byte: i32): Verdict {
    return Verdict.rewind(max(this.tokensFrom(byte), 1));
  }

  /** For the SDK, when the host rewinds. A plugin asks for that with a `Verdict`. */
  removeNewest(count: i32): Token[] {
    const kept = this.tokens.length - count;
    this.spelledSoFar.truncate(kept - this.promptLength);
    return this.tokens.splice(kept, count);
  }

  private spelled(): Spelling {
    const spelling = this.spelledSoFar;
    for (let at = this.promptLength + spelling.ends.length; at < this.tokens.length; at++) {
      spelling.push(this.tokens[at]);
    }
    return spelling;
  }
}
