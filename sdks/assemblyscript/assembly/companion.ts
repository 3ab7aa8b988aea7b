import { companions } from "./imports";
import { Logits } from "./logits";
import { RESULT, takeFloats, utf8 } from "./memory";
import { Token } from "./sequence";

/** Another context, which is given every generated token and follows every rewind. Make one in `start`. */
export class Companion {
  private constructor(private readonly id: u32) {}

  /** A `model` of null is the request's own. */
  static afterTokens(model: string | null, prompt: Token[]): Companion {
    return new Companion(follow(model, false, prompt.dataStart, prompt.length));
  }

  /** The text is read as a client's raw prompt is. */
  static afterText(model: string | null, prompt: string): Companion {
    const text = utf8(prompt);
    return new Companion(follow(model, true, changetype<usize>(text), text.byteLength));
  }

  /** Its raw logits for the token that is about to be drawn. Only in `step`. */
  logits(): Logits {
    companions.logits(this.id, RESULT);
    return new Logits(takeFloats(RESULT));
  }
}

function follow(model: string | null, isText: bool, opening: usize, length: i32): u32 {
  const name = utf8(model === null ? "" : model);
  const address = changetype<usize>(name);
  return companions.follow(model !== null, address, name.byteLength, isText, opening, length);
}
