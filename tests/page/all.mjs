// Every test of the page in one process, so that they share one start of the browser.
// They run one at a time, as some need the guarded server's one slot.

import { readdirSync } from "node:fs";

const files = readdirSync(new URL(".", import.meta.url)).filter((name) =>
  name.endsWith(".test.mjs"),
);
await Promise.all(files.map((name) => import(`./${name}`)));
