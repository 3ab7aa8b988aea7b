import { Token } from "./sequence";
import { text } from "./vocab";

const QUESTION_MARK: u8 = 0x3f;

/** The bytes of a run of tokens. */
export class Spelling {
  readonly bytes: u8[] = [];
  /** Where each token's text ends. */
  readonly ends: i32[] = [];

  push(token: Token): void {
    const added = text(token);
    for (let index = 0; index < added.length; index++) this.bytes.push(added[index]);
    this.ends.push(this.bytes.length);
  }

  /** Keeps at most `count` tokens. */
  truncate(count: i32): void {
    if (count >= this.ends.length) return;
    this.ends.length = count;
    this.bytes.length = count > 0 ? this.ends[count - 1] : 0;
  }

  /** Without a last character that is incomplete, and with `?` for each byte that is no part of one. */
  decode(): string {
    const bytes = this.bytes.slice();
    let at = 0;
    while (at < bytes.length) {
      const width = widthOf(bytes[at]);
      let valid = 1;
      while (valid < width && at + valid < bytes.length && continues(bytes, at, valid)) valid++;
      if (valid === width) at += width;
      else if (width > 0 && at + valid === bytes.length) break;
      else bytes[at++] = QUESTION_MARK;
    }
    return String.UTF8.decodeUnsafe(bytes.dataStart, at);
  }
}

/** The bytes of a character that begins with this one, or 0 if none does. */
function widthOf(lead: u8): i32 {
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
}

/** The second byte's range rules out overlong forms, surrogates and all past U+10FFFF. */
function continues(bytes: u8[], start: i32, offset: i32): bool {
  const lead: i32 = offset === 1 ? bytes[start] : 0;
  const lowest = lead === 0xe0 ? 0xa0 : lead === 0xf0 ? 0x90 : 0x80;
  const highest = lead === 0xed ? 0x9f : lead === 0xf4 ? 0x8f : 0xbf;
  const byte: i32 = bytes[start + offset];
  return byte >= lowest && byte <= highest;
}
