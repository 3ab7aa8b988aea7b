// A request as a command. The key is only ever named, as the variable LOGITBOX_KEY.

import { urlOf } from "../api/http.ts";
import type { ApiRequest } from "../api/types.ts";

export function asCurl({ route, body }: ApiRequest, needsKey: boolean): string {
  // Without these two, nothing inside single quotes means anything to sh, bash, zsh or fish.
  const json = printable(JSON.stringify(body, null, 2))
    .replace(/\\./g, (sequence) => (sequence === "\\\\" ? escaped("\\") : sequence))
    .replace(/'/g, escaped);
  return [
    `curl -sS '${urlOf(route).replaceAll("'", "%27")}'`,
    ...(needsKey ? ['-H "Authorization: Bearer $LOGITBOX_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d '${json}'`,
  ].join(" \\\n  ");
}

export function asPython({ route, body }: ApiRequest, needsKey: boolean): string {
  const authorization = `headers["Authorization"] = "Bearer " + os.environ["LOGITBOX_KEY"]\n`;
  return `import json
${needsKey ? "import os\n" : ""}from urllib.request import Request, urlopen

url = ${pythonLiteral(urlOf(route))}
body = ${pythonLiteral(body)}
headers = {"Content-Type": "application/json"}
${needsKey ? authorization : ""}
reply = json.load(urlopen(Request(url, json.dumps(body).encode(), headers)))
print(json.dumps(reply, indent=2))
`;
}

const PYTHON_WORDS: Record<string, string> = { true: "True", false: "False", null: "None" };

/** JSON is Python but for three words. Strings are matched too, so as to pass over them. */
function pythonLiteral(value: unknown): string {
  return printable(JSON.stringify(value, null, 4)).replace(
    /"(?:[^"\\]|\\.)*"|true|false|null/g,
    (match) => PYTHON_WORDS[match] ?? match,
  );
}

/** JSON leaves some characters bare that a terminal acts on, or that reorder the text on screen. */
function printable(json: string): string {
  return json.replace(/(?!\n)[\p{C}\p{Zl}\p{Zp}]/gu, escaped);
}

function escaped(character: string): string {
  const units = character.split("");
  return units.map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`).join("");
}
