import assert from "node:assert/strict";
import { test } from "node:test";
import { END, Harness } from "logitbox-sdk/testing";

const NEXT = { 0: { 1: 0.6, 2: 0.4 }, "0,1": { 3: 0.3, 4: 0.7 } };

function model(_, tokens) {
  const next = NEXT[tokens.join()] ?? { [END]: 1 };
  return Array.from({ length: END + 1 }, (_, token) => Math.log(next[token] ?? 0) + 5);
}

const rounded = (numbers) => numbers.flat(2).map((number) => number.toFixed(4));

test("a greedy search follows the test's model", () => {
  const plugin = new Harness({}, [0], { model });
  assert.deepEqual(plugin.search(), [1, 4, END]);
  const [first, second, all] = [0.6, 0.4, 0.42].map(Math.log);
  const top = [1, first, first, 2, second, second];
  const expected = [top, [0, 0, 2], [3, all, all, 0, 0], [1, 4, END]];
  assert.deepEqual(rounded(plugin.emitted), rounded(expected));
});

test("it draws with the test's numbers, up to the limit", () => {
  const plugin = new Harness({ draws: true }, [0], { model, maxTokens: 2 });
  plugin.random = [0.59, 0.29];
  assert.deepEqual(plugin.search(), [1, 3]);
  assert.equal(plugin.emitted[2][3], 1);
});

test("a failure is thrown", () => {
  const none = () => [-Infinity];
  assert.throws(() => new Harness({}, [0], { model: none }).search(), /no token is allowed/);
  assert.throws(() => new Harness({ commits: false }, [0], { model }).search(), /no branch/);
});
