import assert from "node:assert/strict";
import { test } from "node:test";
import { END, Harness, LAYERS, STATE_WIDTH } from "logitbox-sdk/testing";

const [AB, CD] = [END + 1, END + 2];
const words = ["ab", "cd"];
const allowed = (logits) => [...logits.keys()].filter((token) => logits[token] > -Infinity);

test("it records what `start` declares", () => {
  const params = { negative: "abc", other: "small", layer: -2, vector: [1, 2, 3, 4], ending: "x" };
  const plugin = new Harness(params, [7, 8], { words, sample: 2 });
  assert.deepEqual(plugin.emitted, [[LAYERS, STATE_WIDTH, 6, 2]]);
  assert.deepEqual(
    { ...plugin.declared },
    {
      companions: [
        { model: null, prompt: [AB, 99] },
        { model: "small", prompt: [7, 8] },
      ],
      drafter: { model: "small", most: 3, minProbability: 0.125 },
      watched: [
        { kind: "state", layer: 6 },
        { kind: "layerLogits", layer: 6 },
      ],
      steering: { 6: [1, 2, 3, 4] },
      takenBack: 1,
    },
  );
  for (const layer of [8, -9]) assert.throws(() => new Harness({ layer }), /no such layer/);
  assert.throws(() => new Harness({ vector: [1] }), /4 finite numbers/);
  assert.throws(() => new Harness({ ending: "x" }, [7]), /all of the prompt/);
  assert.throws(() => plugin.search(), /no search/);
});

test("a companion follows rewinds, and its ban is none of the plugin's", () => {
  const model = ({ kind }, tokens) => [tokens.length, 0, 0, kind === "state" ? 0 : -Infinity];
  const plugin = new Harness({ negative: "no" }, [7], { model });
  const before = new Float32Array(END + 1).fill(1).fill(-Infinity, 2, 3);
  plugin.accept(1);
  assert.deepEqual([...plugin.step(before).slice(0, 3)], [-3, 3, -Infinity]);
  plugin.rewind(1);
  assert.deepEqual([...plugin.step(before).slice(0, 3)], [-1, 3, -Infinity]);
  assert(Number.isFinite(plugin.step(before)[3]));
});

test("layers are read after what is left of the prompt", () => {
  const model = ({ kind, layer }, tokens) => (kind === "state" ? [layer, ...tokens] : [0, 0, 1]);
  const plugin = new Harness({ layer: 3, ending: "xy" }, [5, 6, 7], { model });
  plugin.accept(120);
  assert.deepEqual(allowed(plugin.step()), [121]);
  assert.deepEqual(plugin.emitted.slice(1), [
    [3, 5, 6, 120],
    [2, END + 1],
  ]);
});

test("it goes back to a byte, and forces a text from there", () => {
  const plugin = new Harness({ phrase: "bcd", instead: "cdx" }, [7], { words });
  const verdicts = [0xc3, 0xa9, 33, AB, CD].map((token) => plugin.accept(token));
  assert.deepEqual(verdicts, [{ hold: 1 }, { hold: 2 }, { hold: 3 }, { hold: 2 }, { rewind: 2 }]);
  plugin.rewind(2);
  assert.deepEqual([plugin.draft(), allowed(plugin.step())], [[CD, 120], [CD]]);
  plugin.accept(CD);
  assert.deepEqual(plugin.draft(), [120]);
  plugin.rewind(2);
  assert.deepEqual(plugin.draft(), []);
  plugin.accept(34);
  assert.deepEqual(plugin.draft(), []);
  assert.equal(plugin.finish().at(-1), 'é"');
});

test("the text has a `?` for each stray byte, and no incomplete end", () => {
  for (const [hex, text] of [
    ["61ff62c3", "a?b"],
    ["00f09f8e89e282acf09f8e", "\0🎉€"],
    ["e28261c080", "??a??"],
    ["eda080e080", "?????"],
    ["f08ff490", "????"],
  ]) {
    const plugin = new Harness();
    for (const token of [...Buffer.from(hex, "hex"), END]) plugin.accept(token);
    assert.equal(plugin.finish().at(-1), text);
  }
});
