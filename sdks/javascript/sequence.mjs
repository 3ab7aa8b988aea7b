import { vocab } from "./host.mjs";
import { BANNED } from "./plugin.mjs";

/** The tokens so far. The kit keeps it up to date, through rewinds too. */
export class Sequence {
  /** @type {Map<number, Uint8Array>} */
  #texts = new Map();

  /**
   * @param {Iterable<number>} prompt
   * @param {number} maxTokens
   */
  constructor(prompt, maxTokens) {
    this.prompt = [...prompt];
    /** @type {number[]} */
    this.generated = [];
    this.maxTokens = maxTokens;
  }

  /** The generated text. It can end inside a character. */
  get bytes() {
    return Uint8Array.from(this.generated.flatMap((token) => [...this.#textOf(token)]));
  }

  /** The same, without an incomplete last character. A byte that is part of none becomes `?`. */
  get text() {
    const bytes = this.bytes;
    let text = "";
    for (let at = 0, size = bytes.length; at < bytes.length; ) {
      try {
        const strict = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
        text += strict.decode(bytes.subarray(at, at + size), { stream: true });
        at += size;
      } catch {
        // There is a bad byte, so go on by single characters.
        if (at > 0 || size <= characterSize(bytes[0])) {
          text += "?";
          at += 1;
        }
      }
      size = characterSize(bytes[at]);
    }
    return text;
  }

  /** The byte at which this index of `text` begins. @param {number} index */
  byteAt(index) {
    return new TextEncoder().encode(this.text.slice(0, index)).length;
  }

  /** How many of the newest tokens cover the text from this byte on. @param {number} byte */
  tokensFrom(byte) {
    let end = 0;
    const reaches = (/** @type {number} */ token) => {
      end += this.#textOf(token).length;
      return end > byte;
    };
    return this.generated.filter(reaches).length;
  }

  /** Keeps the text from this byte on from the client, for `rewindTo`. @param {number} byte */
  holdFrom(byte) {
    return { hold: this.tokensFrom(byte) };
  }

  /**
   * Takes back the token that has this byte, and all after it. The earlier ones must have been held.
   * @param {number} byte
   */
  rewindTo(byte) {
    return { rewind: Math.max(this.tokensFrom(byte), 1) };
  }

  /** @param {number} token */
  #textOf(token) {
    const text = this.#texts.get(token) ?? vocab.text(token);
    this.#texts.set(token, text);
    return text;
  }
}

/** @param {number} first */
function characterSize(first) {
  return 1 + [0xc0, 0xe0, 0xf0].filter((least) => first >= least).length;
}

/** A text that must come next, from where the sequence was when this was made. */
export class Forced {
  /**
   * @param {Sequence} sequence
   * @param {string} text
   */
  constructor({ generated }, text) {
    this.start = generated.length;
    this.path = [...generated, ...vocab.tokenize(text)];
  }

  /**
   * Its tokens that are still due, a good `draft`. A rewind to before its start leaves none.
   * @param {Sequence} sequence
   */
  rest({ generated }) {
    const isOnPath = generated.every((token, at) => token === this.path[at]);
    return isOnPath && generated.length >= this.start ? this.path.slice(generated.length) : [];
  }

  /**
   * For `step`: allows only its next token, if one is due. Returns whether one is.
   * @param {Sequence} sequence
   * @param {Float32Array} logits
   */
  apply(sequence, logits) {
    const [next] = this.rest(sequence);
    if (next !== undefined) logits.fill(BANNED, 0, next).fill(BANNED, next + 1);
    return next !== undefined;
  }
}
