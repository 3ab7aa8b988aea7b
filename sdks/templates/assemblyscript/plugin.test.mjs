import assert from "node:assert/strict";
import { test } from "node:test";
import { Harness } from "logitbox-sdk/testing";

test("the last token loses the penalty", () => {
  const plugin = new Harness({ penalty: 2 }, [1]);
  plugin.accept(7);
  assert.deepEqual([...plugin.step().slice(6, 9)], [0, -2, 0]);
});
