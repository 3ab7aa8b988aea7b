/** Reads a request's params, which the host has already checked against their schema. */
export class Params {
  private at: i32 = 0;

  constructor(private text: string) {
    this.eat("{");
  }

  /** The next member's name, or null after the last. Then `read` takes its value. */
  nextName(): string | null {
    this.eat(",");
    if (this.eat("}")) return null;
    const name = this.readString();
    this.eat(":");
    return name;
  }

  read<T>(): T {
    if (isString<T>()) {
      return this.readString() as T;
    } else if (isArray<T>()) {
      const items = instantiate<T>();
      this.eat("[");
      while (!this.eat("]")) {
        items.push(this.read<valueof<T>>());
        this.eat(",");
      }
      return items;
    } else if (isBoolean<T>()) {
      return (this.readWord() === "true") as T;
    } else {
      return parseFloat(this.readWord()) as T;
    }
  }

  private readWord(): string {
    const start = this.at;
    while (!",]}".includes(this.text.charAt(this.at))) this.at++;
    return this.text.slice(start, this.at).trim();
  }

  private readString(): string {
    const characters: string[] = [];
    this.eat('"');
    for (let next = this.take(1); next !== '"'; next = this.take(1)) {
      characters.push(next === "\\" ? this.readEscape() : next);
    }
    return characters.join("");
  }

  private readEscape(): string {
    const letter = this.take(1);
    if (letter === "u") return String.fromCharCode(i32.parse(this.take(4), 16));
    const place = "bfnrt".indexOf(letter);
    return place < 0 ? letter : "\b\f\n\r\t".charAt(place);
  }

  private take(count: i32): string {
    assert(this.at + count <= this.text.length, "the params are cut short");
    this.at += count;
    return this.text.slice(this.at - count, this.at);
  }

  private eat(sign: string): bool {
    while (this.at < this.text.length && this.text.charCodeAt(this.at) <= 0x20) this.at++;
    const found = this.text.charAt(this.at) === sign;
    if (found) this.at++;
    return found;
  }
}

export function toJson<T>(value: T): string {
  if (isString<T>()) {
    return quote(value as string);
  } else if (isArray<T>()) {
    const items: string[] = [];
    for (let index = 0; index < value.length; index++) items.push(toJson(value[index]));
    return `[${items.join(",")}]`;
  } else if (isReference<T>()) {
    const names = value.keys();
    const members: string[] = [];
    for (let index = 0; index < names.length; index++) {
      members.push(`${quote(names[index])}:${toJson(value.get(names[index]))}`);
    }
    return `{${members.join(",")}}`;
  } else {
    return value.toString();
  }
}

function quote(text: string): string {
  const parts: string[] = [];
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    const isPlain = code >= 0x20 && code !== 0x22 && code !== 0x5c;
    parts.push(isPlain ? text.charAt(index) : `\\u${code.toString(16).padStart(4, "0")}`);
  }
  return `"${parts.join("")}"`;
}
