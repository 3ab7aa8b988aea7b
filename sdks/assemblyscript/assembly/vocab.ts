import * as abi from "./abi";
import { Token } from "./sequence";

/** The number of tokens, which is the length of every logit vector. */
export function size(): i32 {
  return abi.vocabSize();
}

/** The token's spelling. It can be a part of a UTF-8 character. */
export function bytes(token: Token): u8[] {
  return abi.bytesOf(token);
}

/** What the token adds to the generated text: nothing, for a control or end token. */
export function text(token: Token): u8[] {
  return isControl(token) || endTokens().includes(token) ? [] : bytes(token);
}

/** Whether the token is markup of the model, such as `<|im_start|>`, and not text. */
export function isControl(token: Token): bool {
  return abi.isControl(token);
}

/** Every token that ends a generation. Many models have several. */
export function endTokens(): Token[] {
  return abi.endTokenList();
}

/** Text tokens whose bytes, joined, are exactly `text`, or null if the vocabulary can't spell it. */
export function tokenize(text: string): Token[] | null {
  return abi.tokensOf(text);
}
