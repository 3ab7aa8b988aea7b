#!/usr/bin/env node
// Compiles the plugin in ./assembly/index.ts to ./build/NAME.wasm. --debug leaves it unoptimised.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import asc from "assemblyscript/asc";
import binaryen from "assemblyscript/binaryen";
import { readPluginClass } from "./plugin-class.mjs";

const SOURCE = "assembly/index.ts";
const ENTRY = "build/entry.ts";
const CALLS = ["describe", "prepare", "start", "draft", "step", "accept", "rewind", "finish"];

/** @type {(name: string) => string} */
const interfaceName = (name) => `logitbox:plugin/${name}@1.0.0`;

/** @type {(path: string) => string} */
const read = (path) => readFileSync(path, "utf8").replace(/^\ufeff/, "");

/**
 * What joins the plugin's class to the SDK's exports.
 * @param {{ name: string, version: string }} project
 * @param {ReturnType<typeof readPluginClass>} plugin
 */
function entryFile(project, plugin) {
  const schema = JSON.stringify(plugin.schema);
  const manifest = JSON.stringify([project.name, project.version, plugin.description, schema]);
  const assignments = plugin.params.map(
    ({ name, type }) => `if (name == "${name}") plugin.${name} = params.read<${type}>(); else`,
  );
  // The host takes any file that exports `run` for a search.
  const calls = plugin.isSearch ? [...CALLS, "run"] : CALLS;
  return `
    import { Plugin, Token } from "logitbox-sdk/assembly";
    import { define, Definition, panic } from "logitbox-sdk/assembly/abi";
    import { Params } from "logitbox-sdk/assembly/json";
    import { ${plugin.name} as Authored } from "../assembly";
    export { ${calls}, realloc as cabi_realloc } from "logitbox-sdk/assembly/abi";
    function onAbort(message: string | null, file: string | null, line: u32, column: u32): void {
      panic(message, file, line, column);
    }
    function make(params: Params): Plugin {
      const plugin = new Authored();
      for (let name = params.nextName(); name !== null; name = params.nextName()) {
        ${assignments.join("\n")}
        throw new Error("the plugin has no param named " + name);
      }
      return plugin;
    }
    define(new Definition(${manifest}, () => { ${plugin.hasPrepare ? "Authored.prepare();" : ""} }, make));
  `;
}

/** AssemblyScript's names can't hold the signs that those of the interface have. */
const interfaceNames = {
  /** @param {binaryen.Module} module */
  afterCompile(module) {
    for (const call of [...CALLS, "run"].filter((name) => module.getExport(name))) {
      const { value } = binaryen.getExportInfo(module.getExport(call));
      module.removeExport(call);
      module.addFunctionExport(
        value,
        `${interfaceName(call === "run" ? "search" : "sampler")}#${call}`,
      );
    }
    const all = Array.from({ length: module.getNumFunctions() }, (_, index) =>
      binaryen.getFunctionInfo(module.getFunctionByIndex(index)),
    );
    for (const { name, module: file, base, params, results } of all) {
      if (file !== "abi" && file !== "imports") continue;
      // In imports.ts each interface is a namespace.
      const [owner, call] = file === "abi" ? ["host", `${base}`] : `${base}`.split(".");
      const dashed = call.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
      module.removeFunction(name);
      module.addFunctionImport(name, interfaceName(owner), dashed, params, results);
    }
  },
};

async function build() {
  const project = JSON.parse(read("package.json"));
  const plugin = readPluginClass(read(SOURCE), SOURCE);
  mkdirSync("build", { recursive: true });
  writeFileSync(ENTRY, entryFile(project, plugin));
  const level = process.argv.includes("--debug") ? "0" : "3";
  const flags = ["--optimizeLevel", level, "--debug", "--enable", "simd"];
  const output = ["--use", "abort=build/entry/onAbort", "--outFile", `build/${project.name}.wasm`];
  const options = { stderr: process.stderr, transforms: [/** @type {any} */ (interfaceNames)] };
  const { error } = await asc.main([ENTRY, ...flags, ...output], options);
  if (error) throw error;
}

await build().catch((error) => {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
});
