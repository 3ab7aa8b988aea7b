import { Token } from "./sequence";
import { highest, Softmax } from "./softmax";

/** The logit of a banned token. The host never lifts a ban, whatever a plugin writes. */
export const BANNED: f32 = -Infinity;

/**
 * The next token's logits, by token id. The next step overwrites them.
 *
 * It remembers how it was changed, so that the least possible goes back to the host.
 */
export class Logits {
  /** The tokens that were set, or null once any may have changed. */
  changed: Token[] | null = [];

  /** For reading. Write through the methods, or to `rewrite()`. */
  constructor(readonly values: StaticArray<f32>) {}

  get length(): i32 {
    return this.values.length;
  }

  get(token: Token): f32 {
    return this.values[token];
  }

  isBanned(token: Token): bool {
    return this.get(token) === BANNED;
  }

  /** Overwrites one logit, unless the token is banned. */
  set(token: Token, logit: f32): void {
    if (this.isBanned(token)) return;
    this.values[token] = logit;
    const changed = this.changed;
    // A candidate is twice a logit's size, and several times its cost to gather and to apply.
    if (changed && changed.push(token) > this.length / 16) this.changed = null;
  }

  add(token: Token, bias: f32): void {
    this.set(token, this.get(token) + bias);
  }

  ban(tokens: Token[]): void {
    for (let index = 0; index < tokens.length; index++) this.set(tokens[index], BANNED);
  }

  /** Bans every other token. */
  keepOnly(tokens: Token[]): void {
    const kept = new StaticArray<f32>(tokens.length);
    for (let index = 0; index < tokens.length; index++) kept[index] = this.get(tokens[index]);
    const values = this.rewrite().fill(BANNED);
    for (let index = 0; index < tokens.length; index++) values[tokens[index]] = kept[index];
  }

  /** Bans every token whose logit is below `lowest`. */
  keepAtLeast(lowest: f32): void {
    const values = this.rewrite();
    const whole = values.length & ~3;
    for (let token = 0; token < whole; token += 4) {
      const address = changetype<usize>(values) + 4 * token;
      const four = v128.load(address);
      const isKept = f32x4.ge(four, f32x4.splat(lowest));
      v128.store(address, v128.bitselect(four, f32x4.splat(BANNED), isKept));
    }
    for (let token = whole; token < values.length; token++) {
      if (values[token] < lowest) values[token] = BANNED;
    }
  }

  /**
   * Rewrites each logit that isn't banned from itself and from the same token's in `other`. The
   * result is kept finite, so an infinite logit there neither bans a token nor fails the request.
   * `change` is also given `scale`, because AssemblyScript has no closures.
   */
  combine(other: Logits, change: (own: f32, theirs: f32, scale: f32) => f32, scale: f32 = 1): void {
    const values = this.rewrite();
    const others = other.values;
    for (let token = 0, end = min(values.length, others.length); token < end; token++) {
      const own = unchecked(values[token]);
      if (own === BANNED) continue;
      const changed = change(own, max<f32>(unchecked(others[token]), -1e30), scale);
      values[token] = min(max(changed, -f32.MAX_VALUE), f32.MAX_VALUE);
    }
  }

  /** For rewriting the whole vector. */
  rewrite(): StaticArray<f32> {
    this.changed = null;
    return this.values;
  }

  highest(): f32 {
    return highest(this.values);
  }

  /** The token with the highest logit, and the lowest id among equals. */
  best(): Token {
    return this.values.indexOf(this.highest());
  }

  softmax(): Softmax {
    return new Softmax(this.values);
  }
}
