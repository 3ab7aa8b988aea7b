import assert from "node:assert/strict";
import { button, errorOf, field, fill } from "./actions.mjs";
import { api, OPEN, pageTest } from "./browser.mjs";
import { assertShowsStep, percent, readStages } from "./numbers.mjs";

const url = `${OPEN}/#playground`;
const settled = (page) => page.locator("[aria-label=Distribution][aria-busy=false]").waitFor();

pageTest(
  "a slider moves the distribution as the softmax says",
  async (page) => {
    await fill(page, { Logits: "[2, 0 -1]", temperature: 1, top_k: 0, top_p: 1 });
    await page.getByRole("slider", { name: "temperature" }).fill("0.5");
    await settled(page);
    const weights = [2, 0, -1].map((logit) => Math.exp(logit / 0.5));
    const total = weights.reduce((sum, weight) => sum + weight);
    const [, { cells }] = await readStages(page);
    assert.deepEqual(
      cells.map(({ shown }) => shown),
      weights.map((weight) => percent(weight / total)),
    );
  },
  { url },
);

pageTest(
  "the order of the stages and the seed give the API's numbers",
  async (page) => {
    const logits = [1, 3, 0, 2, 2.5];
    const stages = { temperature: 3, top_k: 4, top_p: 0.75 };
    const seedShown = async () => Number((await page.getByText(/^seed /).textContent()).slice(5));
    const compare = async (order) => {
      await settled(page);
      const { steps } = await api("inspect", { logits, ...stages, order, seed: await seedShown() });
      await assertShowsStep(page, steps[0]);
      return steps[0];
    };
    await fill(page, { Logits: logits.join(" "), ...stages });
    const first = await compare(["temperature", "top_k", "top_p"]);
    await button(page, "Move temperature later").click();
    await button(page, "Move temperature later").click();
    await button(page, "Draw again").click();
    const second = await compare(["top_k", "top_p", "temperature"]);
    assert.notEqual(first.stages.at(-1).kept, second.stages.at(-1).kept);
    assert.notEqual(first.draw, second.draw);
  },
  { url },
);

pageTest(
  "a wrong value is marked until it is mended",
  async (page) => {
    await fill(page, { Logits: "1, two" });
    assert.match(await errorOf(field(page, "Logits")), /two is not a number/);
    await fill(page, { Logits: "1e40 2" });
    assert.match(await errorOf(field(page, "Logits")), /1e40 is out of range/);
    await fill(page, { Logits: "1, 2", top_p: 7 });
    await settled(page);
    assert.match(await errorOf(field(page, "top_p")), /from 0 to 1/);
    await fill(page, { top_p: 1 });
    await page.getByRole("alert").waitFor({ state: "detached" });
  },
  { url },
);
