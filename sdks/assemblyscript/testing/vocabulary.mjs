/** The end token, which is also the only control token. */
export const END = 256;

/** Token `b` is the byte `b`. END follows, and then the test's words. */
export class Vocabulary {
  /** @param {string[]} words */
  constructor(words) {
    this.words = words.map((word) => Buffer.from(word));
    this.size = END + 1 + words.length;
  }

  /** @param {number} token */
  bytes(token) {
    if (token === END) return Buffer.from("<end>");
    return token < END ? Buffer.of(token) : this.words[token - END - 1];
  }

  /**
   * Takes the longest word at each place, or else a byte.
   * @param {Buffer} text
   */
  tokenize(text) {
    const tokens = [];
    for (let at = 0; at < text.length; ) {
      let [token, length] = [text[at], 0];
      for (const [index, word] of this.words.entries()) {
        const fits = word.equals(text.subarray(at, at + word.length));
        if (fits && word.length > length) [token, length] = [END + 1 + index, word.length];
      }
      tokens.push(token);
      at += length || 1;
    }
    return tokens;
  }
}
