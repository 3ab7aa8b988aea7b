import assert from "node:assert/strict";
import { test } from "node:test";
import { SIZE, start } from "logitbox-kit/testing";
import Sampler from "./plugin.mjs";

test("the last token loses the penalty", () => {
  const plugin = start(Sampler, { penalty: 2 }, [1]);
  plugin.accept(7);
  assert.deepEqual([...plugin.step(new Float32Array(SIZE)).slice(6, 9)], [0, -2, 0]);
});
