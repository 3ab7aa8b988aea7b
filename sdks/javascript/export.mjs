// Between the interface's exports and a plugin's class.

import { Driver } from "./driver.mjs";
import { imports } from "./imports.mjs";
import { PluginError } from "./plugin.mjs";
import { runSearch } from "./search.mjs";

/** @type {Driver} The one sequence of this instance. */
let driver;

/**
 * @param {typeof import("./index.mjs").Plugin} Kind
 * @param {{ name: string, version: string }} project
 * @param {Partial<import("./imports.mjs").Imports>} interfaces
 */
export function exportPlugin(Kind, { name, version }, interfaces) {
  Object.assign(imports, interfaces);
  const required = Object.keys(Kind.params).filter((param) => !("default" in Kind.params[param]));
  const schema = { type: "object", properties: Kind.params, required, additionalProperties: false };
  const paramsSchema = JSON.stringify(schema);
  return {
    describe: () => ({ name, version, description: Kind.description, paramsSchema }),
    prepare: reported(() => Kind.prepare()),
    start: reported((params, prompt, maxTokens) => {
      driver = new Driver(Kind, JSON.parse(params), prompt, maxTokens);
    }),
    draft: reported(() => Uint32Array.from(driver.draft())),
    step: reported((logits) => ({ tag: "replace", val: driver.step(new Float32Array(logits)) })),
    accept: reported((token) => {
      const verdict = driver.accept(token) ?? { hold: 0 };
      if ("hold" in verdict) return { tag: "proceed", val: verdict.hold };
      if ("rewind" in verdict) return { tag: "rewind", val: verdict.rewind };
      if (verdict.stop) return { tag: "stop" };
      throw new TypeError("`accept` must return nothing, { hold }, { rewind } or { stop: true }");
    }),
    rewind: reported((count) => driver.rewind(count)),
    finish: reported((reason) => driver.finish(reason)),
  };
}

export function exportSearch() {
  return { run: reported(() => runSearch(driver)) };
}

/**
 * Its `cause`, and the cause of that, each after a colon.
 * @param {unknown} error
 */
function causes(error) {
  const chain = new Set([error]);
  for (const own of chain) {
    if (own instanceof Error && own.cause !== undefined) chain.add(own.cause);
  }
  return Array.from(chain, (own) => `: ${own}`)
    .slice(1)
    .join("");
}

/**
 * A thrown string is the interface's error. An `Error` traps, once the log has its stack.
 * @type {(call: (...values: any[]) => unknown) => (...values: any[]) => unknown}
 */
const reported =
  (call) =>
  (...values) => {
    try {
      return call(...values);
    } catch (error) {
      if (error instanceof PluginError) throw error.message + causes(error);
      const stack = error instanceof Error ? `${error.stack}`.trim().split("\n") : [];
      const frames = stack.map((frame) => frame.split("@")[0]).filter(Boolean);
      imports.host.log(`panicked at ${frames[0] ?? "?"}: ${error}${causes(error)}`);
      for (const frame of frames.slice(0, 20)) imports.host.log(`in ${frame}`);
      throw error;
    }
  };
