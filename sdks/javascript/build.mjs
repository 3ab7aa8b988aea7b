#!/usr/bin/env node
// Bundles ./plugin.mjs with a JavaScript engine, as ./build/NAME.wasm.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { componentize } from "@bytecodealliance/componentize-js";
import { build } from "esbuild";

const HOST = "logitbox:plugin/host@1.0.0";

/** @type {(path: string) => string} */
const beside = (path) => fileURLToPath(new URL(path, import.meta.url));

const { name, version } = JSON.parse(readFileSync("package.json", "utf8").trimStart());
const contents = `
  import * as host from "${HOST}";
  import { exportPlugin } from ${JSON.stringify(beside("export.mjs"))};
  import Kind from "./plugin.mjs";
  export const sampler = exportPlugin(Kind, ${JSON.stringify({ name, version })}, host);
`;
const stdin = { contents, resolveDir: "." };
const bundle = await build({ stdin, bundle: true, format: "esm", external: [HOST], write: false });
const wit = readFileSync(beside("../../wit/plugin.wit"), "utf8");
// Each of these would need an import that the sandbox doesn't have.
const disableFeatures = ["stdio", "random", "clocks", "http", "fetch-event"];
const { component } = await componentize(bundle.outputFiles[0].text, wit, { disableFeatures });
mkdirSync("build", { recursive: true });
writeFileSync(`build/${name}.wasm`, component);
