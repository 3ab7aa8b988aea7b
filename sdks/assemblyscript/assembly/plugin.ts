import { Logits } from "./logits";
import { Sequence, Token } from "./sequence";

/**
 * A sampler. One object serves one sequence. Its public fields are the request's params, and its
 * private ones its state. A static `prepare()` runs once per model, and every sequence begins with
 * the globals that it filled.
 */
export abstract class Plugin {
  /** What `fail` was given. */
  failure: string | null = null;

  /** Ends the request with this message once the current call returns. In `start` it is a 400. */
  fail(message: string): void {
    this.failure = message;
  }

  /** Checks the params. */
  start(_sequence: Sequence): void {}

  /** A guess at the next tokens. It may be skipped, so it must not change what the others do. */
  draft(_sequence: Sequence): Token[] {
    return [];
  }

  /** Changes the next token's logits. */
  step(_sequence: Sequence, _logits: Logits): void {}

  /** Gets the token that was drawn, an end token too. `sequence` already ends with it. */
  accept(_sequence: Sequence, _token: Token): Verdict {
    return Verdict.proceed();
  }

  /** This plugin or another took back `removed`, which `sequence` no longer has. */
  rewind(_sequence: Sequence, _removed: Token[]): void {}

  /** The generation ended without error. A last chance to emit. */
  finish(_sequence: Sequence, _reason: FinishReason): void {}
}

/** Among all plugins the longest rewind wins, else a stop, else the longest hold. */
export class Verdict {
  private constructor(
    /** The case's place in the interface's `verdict`. */
    readonly tag: u8,
    readonly count: u32,
  ) {}

  static proceed(): Verdict {
    return new Verdict(0, 0);
  }

  /** Go on, but keep this many of the newest tokens from the client, so that they can be rewound. */
  static hold(count: u32): Verdict {
    return new Verdict(0, count);
  }

  /** Take back this many: the token just accepted, and at most those held before it. */
  static rewind(count: u32): Verdict {
    return new Verdict(1, count);
  }

  /** End the generation after this token. */
  static stop(): Verdict {
    return new Verdict(2, 0);
  }
}

export enum FinishReason {
  EndToken,
  Length,
  StopString,
  Plugin,
}
