import type { Token } from "../api/types.ts";

const SIGNS: Record<string, string> = { " ": "␣", "\n": "\\n", "\t": "\\t", "\r": "\\r" };
const strict = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** A token on its own, with nothing invisible. A part of a character is shown as its bytes. */
export function spell({ id, bytes }: Token): string {
  if (!bytes?.length) return `#${id}`;
  try {
    return visible(strict.decode(Uint8Array.from(bytes)));
  } catch {
    const spellByte = (byte: number) =>
      byte < 0x80 ? visible(String.fromCharCode(byte)) : `\\x${byte.toString(16)}`;
    return bytes.map(spellByte).join("");
  }
}

function visible(text: string): string {
  return text.replace(
    /[\p{C}\p{Z}]/gu,
    (character) => SIGNS[character] ?? `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
}
