// JSON that is sent on as it was typed. A JavaScript object puts keys such as "2" first, and so
// would change the order in which a schema has the model write them.

declare global {
  interface JSON {
    rawJSON?(text: string): unknown;
  }
}

/** A string, and the colon after it if it is a key. */
const STRING = /"((?:[^"\\]|\\.)*)"(\s*:)?/g;

export function parseJson(text: string): unknown {
  // For its message, whose positions must be those of the text as it was typed.
  JSON.parse(text);
  const marked = text.replace(STRING, (string, key, colon) => (colon ? `"_${key}":` : string));
  return JSON.parse(marked, revive);
}

/** An object that lists its keys in the order given, to `JSON.stringify` too. */
export function orderedObject(entries: [string, unknown][]): Record<string, unknown> {
  const keys = [...new Set(entries.map(([key]) => key))];
  return new Proxy(Object.fromEntries(entries), { ownKeys: () => keys });
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return !!value && typeof value === "object" && Object.getPrototypeOf(value) === Object.prototype;
}

function revive(_key: string, value: unknown, context?: { source: string }): unknown {
  if (isObject(value)) {
    return orderedObject(Object.entries(value).map(([key, item]) => [key.slice(1), item]));
  }
  // A double would round an integer past 2^53.
  const isHuge = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return isHuge && context && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
}
