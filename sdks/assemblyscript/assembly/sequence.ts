/** An index into the model's vocabulary, and into the logit vector. */
export type Token = u32;

/** The tokens so far. The SDK keeps it up to date, through rewinds too. */
export class Sequence {
  readonly promptLength: i32;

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
}
