#!/usr/bin/env node
// Bundles ./plugin.mjs with a JavaScript engine, as ./build/NAME.wasm.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { componentize } from "@bytecodealliance/componentize-js";
import { build } from "esbuild";

const FOR_MODEL = ["host", "request", "companions", "layers", "steering", "prompt"];
const IMPORTS = {
  plugin: ["host"],
  "model-plugin": FOR_MODEL,
  "search-plugin": [...FOR_MODEL, "branches"],
};

/** @type {(path: string) => string} */
const beside = (path) => fileURLToPath(new URL(path, import.meta.url));

/** @type {(contents: string) => Promise<import("esbuild").BuildResult>} */
const bundle = (contents) =>
  build({
    stdin: { contents, resolveDir: "." },
    bundle: true,
    format: "esm",
    external: ["logitbox:*"],
    write: false,
    metafile: true,
  });

/** The smallest world that serves, by which of the kit's files the bundler keeps code from. */
async function chooseWorld() {
  const { metafile } = await bundle('export { default } from "./plugin.mjs";');
  const inputs = Object.entries(Object.values(metafile.outputs)[0].inputs);
  const uses = (file) =>
    inputs.some(([path, kept]) => resolve(path) === beside(file) && kept.bytesInOutput > 0);
  if (uses("search.mjs") && (await isSearch())) return "search-plugin";
  return uses("model.mjs") ? "model-plugin" : "plugin";
}

/** A sampler's bundle can have `Search` too, as when it takes the whole kit with `require`. */
async function isSearch() {
  const { outputFiles } = await bundle(`
    import { Search } from ${JSON.stringify(beside("search.mjs"))};
    import Kind from "./plugin.mjs";
    export default Kind.prototype instanceof Search;
  `);
  return (await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`)).default;
}

const { name, version } = JSON.parse(readFileSync("package.json", "utf8").trimStart());
const worldName = await chooseWorld();
const interfaces = IMPORTS[worldName];
const { outputFiles } = await bundle(`
  ${interfaces.map((own) => `import * as ${own} from "logitbox:plugin/${own}@1.0.0";`).join("")}
  import { exportPlugin, exportSearch } from ${JSON.stringify(beside("export.mjs"))};
  import Kind from "./plugin.mjs";
  export const sampler = exportPlugin(Kind, ${JSON.stringify({ name, version })}, { ${interfaces} });
  ${worldName === "search-plugin" ? "export const search = exportSearch();" : ""}
`);
// As one text, because `componentize` fails to read a folder.
const witOf = (file) => readFileSync(beside(`../../wit/${file}`), "utf8");
const wit = witOf("plugin.wit") + witOf("model.wit").replace(/^package .*/m, "");
// Each of these would need an import that the sandbox doesn't have.
const disableFeatures = ["stdio", "random", "clocks", "http", "fetch-event"];
const options = { worldName, disableFeatures };
const { component } = await componentize(outputFiles[0].text, wit, options);
mkdirSync("build", { recursive: true });
writeFileSync(`build/${name}.wasm`, component);
