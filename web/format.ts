export function percent(probability: number): string {
  return probability < 0.00005 ? "<0.01%" : `${(100 * probability).toFixed(2)}%`;
}

/** Two decimals, and a true minus sign. */
export function decimal(value: number): string {
  const digits = Math.abs(value).toFixed(2);
  return value < 0 && Number(digits) > 0 ? `−${digits}` : digits;
}

export function whole(value: number): string {
  return value.toLocaleString("en-US");
}

export function count(value: number, noun: string): string {
  return `${whole(value)} ${noun}${value === 1 ? "" : "s"}`;
}
