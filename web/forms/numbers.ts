// Numbers as people type them. What can be read in two ways is refused, with both ways named.

const PLAIN = /^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i;
const INFINITE = /^[+-]?(inf|infinity|∞)$/i;
/** Thousands set apart by one mark, and then perhaps a fraction after another. */
const GROUPED = /^([+-]?[1-9]\d{0,2}([\s'’_.,])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?$/;
/** A thousand in one country, and one in the next. */
const TWO_READINGS = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;

export function parseNumber(typed: string): number {
  const text = inAscii(typed).trim();
  if (TWO_READINGS.test(text) && text.includes(",")) throw twoReadings(text);
  const value = read(text);
  if (!Number.isFinite(value)) throw new Error("Give a number, such as `0.8` or `0,8`.");
  return value;
}

export function parseInteger(typed: string): number {
  const text = inAscii(typed).trim();
  if (TWO_READINGS.test(text)) throw twoReadings(text);
  const value = read(text);
  if (!Number.isSafeInteger(value)) throw new Error("Give a whole number, below 2^53.");
  return value;
}

/** NaN for what is no number. It refuses nothing, and so suits a preview. */
export function guessNumber(typed: string): number {
  return read(inAscii(typed).trim());
}

export interface ListedNumber {
  text: string;
  /** It can be infinite. */
  value: number;
}

/** Numbers between spaces, semicolons or commas, in any brackets. */
export function parseList(typed: string): ListedNumber[] {
  const list = inAscii(typed)
    .replace(/^\s*[a-z.]+\(/i, "") // As NumPy and PyTorch print them: `tensor([2., 1.])`.
    .replace(/[()[\]{}]/g, " ");
  return wordsOf(list, isJson(typed)).map((text) => {
    const value = read(text);
    if (Number.isNaN(value)) throw new Error(`\`${text}\` is not a number.`);
    return { text, value };
  });
}

/** A comma between two digits is a separator or a decimal mark. The rest of the list tells which. */
function wordsOf(list: string, isJson: boolean): string[] {
  const atEveryComma = list.match(/[^\s;,]+/g) ?? [];
  const words = list.match(/(?:[^\s;,]|(?<=\d),(?=\d))+/g) ?? [];
  const withComma = words.filter((word) => word.includes(","));
  if (isJson || !withComma.length) return atEveryComma;

  const commasSeparate = withComma.some((word) => !PLAIN.test(word)) || /\S,[^\s\d]/.test(list);
  if (commasSeparate) {
    const thousands = withComma.find((word) => /,0\d/.test(word) || /^[^,]+,\d{3}\./.test(word));
    // Beside another separator, a comma may well be there for another purpose.
    const hasOtherSeparators = /[^\s;][\s;]+[^\s;]/.test(list);
    const unclear =
      thousands ??
      withComma.find((word) => GROUPED.test(word) && !PLAIN.test(word)) ??
      (hasOtherSeparators ? withComma.find(mayHoldDecimalComma) : undefined);
    if (unclear) throw unclearComma(unclear);
    return atEveryComma;
  }
  if (withComma.every((word) => TWO_READINGS.test(word))) {
    throw twoReadings(withComma[0], " For two numbers, put a space after it.");
  }
  const hasOtherCommas = /,(?!\d)|(?<!\d),/.test(list) && withComma.length < words.length;
  if (words.length === 1 || hasOtherCommas || list.includes(".")) throw unclearComma(withComma[0]);
  return words;
}

function mayHoldDecimalComma(word: string): boolean {
  const parts = word.split(",");
  return parts.slice(1).some((part, index) => !Number.isNaN(read(`${parts[index]},${part}`)));
}

function read(text: string): number {
  if (INFINITE.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  if (PLAIN.test(text)) return Number(text.replace(",", "."));
  const [, whole, mark, fraction = "0"] = text.match(GROUPED) ?? [];
  return whole ? Number(`${whole.replaceAll(mark, "")}.${fraction}`) : Number.NaN;
}

function twoReadings(text: string, more = ""): Error {
  const [thousands, decimal] = [text.replace(/[.,]/, ""), read(text)];
  const mark = text.includes(",") ? "comma" : "point";
  return new Error(
    `The ${mark} in \`${text}\` can mark thousands or decimals. ` +
      `Write \`${thousands}\` or \`${decimal}\`.${more}`,
  );
}

function unclearComma(word: string): Error {
  return new Error(
    `\`${word}\` can be one number or several. Put a space after a comma that separates ` +
      "numbers, or a point for one that marks decimals.",
  );
}

function isJson(text: string): boolean {
  try {
    return Array.isArray(JSON.parse(text));
  } catch {
    return false;
  }
}

const SIGNS: Record<string, string> = {
  "−": "-",
  "–": "-",
  "٫": ".",
  "٬": "'",
  "،": ";",
  "؛": ";",
  "、": ";",
};

/** Not by NFKC, which would make 102 of 10². */
function inAscii(text: string): string {
  return text
    .replace(/\p{Cf}/gu, "")
    .replace(/[！-～]/g, (fullWidth) => fullWidth.normalize("NFKC"))
    .replace(/\p{Nd}/gu, digitOf)
    .replace(/[^ -~]/g, (sign) => SIGNS[sign] ?? sign);
}

/** Unicode has each script's digits in a row, from 0 to 9. */
function digitOf(digit: string): string {
  const code = digit.codePointAt(0) ?? 0;
  let earlier = 0;
  while (/\p{Nd}/u.test(String.fromCodePoint(code - earlier - 1))) earlier++;
  return String(earlier % 10);
}
