// Prints what a plugin's `describe` returns, as JSON. The plugin must be a core module.
import { readFileSync } from "node:fs";

const module = new WebAssembly.Module(readFileSync(process.argv[2]));
const imports = {};
for (const { module: from, name } of WebAssembly.Module.imports(module)) {
  imports[from] ??= {};
  imports[from][name] = () => {
    throw new Error(`describe called ${name}`);
  };
}
const { exports } = new WebAssembly.Instance(module, imports);
const record = exports["logitbox:plugin/sampler@1.0.0#describe"]();

// The record is four strings, each an address and a length.
const words = new Uint32Array(exports.memory.buffer, record, 8);
const [name, version, description, schema] = [0, 2, 4, 6].map((at) =>
  new TextDecoder().decode(new Uint8Array(exports.memory.buffer, words[at], words[at + 1])),
);
console.log(JSON.stringify({ name, version, description, params_schema: schema }));
