import assert from "node:assert/strict";
import { addStage, button, FRANCE, fill, region, run, setPrompt, tokens } from "./actions.mjs";
import { api, OPEN, pageTest } from "./browser.mjs";
import { percent, readStages, spelled } from "./numbers.mjs";
import { holdBack } from "./output.mjs";

const rows = (page) => region(page, "Layers").locator("tbody tr");

async function readAll(page) {
  await button(page, "Show layer by layer").click();
  await button(page, "Hide the layers").waitFor();
}

/** The last layer is the model's output, so it must agree with the stage `raw`. */
async function assertEndsInRaw(page) {
  const [raw] = await readStages(page);
  assert.deepEqual(
    await rows(page).last().locator(".best span").allTextContents(),
    raw.cells.slice(0, 4).map(({ shown }) => shown),
  );
}

pageTest("a token's best candidates in each layer are the API's", async (page) => {
  const messages = [{ role: "user", content: "Name a colour." }];
  await fill(page, { "Message 1": messages[0].content, max_tokens: 2, temperature: 0 });
  await run(page);
  await tokens(page).nth(1).click();
  await readAll(page);
  const { data } = await (await fetch(`${OPEN}/v1/models`)).json();
  assert.equal(await rows(page).count(), data[0].meta.n_layer);
  await assertEndsInRaw(page);

  const [first] = (await api("generate", { messages, max_tokens: 1, temperature: 0 })).tokens;
  const prompt = [...(await api("tokenize", { messages })).tokens, first];
  const { candidates } = await api("logits", { prompt, layer: 25, limit: 4 });
  assert.deepEqual(
    await rows(page).nth(25).locator(".best").allTextContents(),
    candidates.map((best) => `${spelled(best)} ${percent(best.probability)}`),
  );
  await tokens(page).nth(0).click();
  await rows(page).first().waitFor({ state: "detached" });
});

pageTest(
  "layers are read one by one, from where a healed token stood, until stopped",
  async (page) => {
    const prompt = FRANCE.replace("France is", "Fran");
    await setPrompt(page, prompt, { max_tokens: 1, temperature: 0 });
    await addStage(page, "heal");
    await run(page);
    const asked = [];
    const { reached } = await holdBack(page, "logits", (body) => asked.push(body) === 3);
    await button(page, "Show layer by layer").click();
    await reached;
    await Promise.all([
      page.waitForEvent("requestfailed"),
      button(page, "Stop reading layers").click(),
    ]);
    await button(page, "Hide the layers").waitFor();
    assert.equal(await rows(page).count(), 2);
    assert.equal(await page.getByRole("alert").count(), 0);
    const healed = (await api("tokenize", { prompt })).tokens.slice(0, -1);
    assert.deepEqual(
      asked.map(({ layer, prompt }) => [layer, prompt]),
      [0, 1, 2].map((layer) => [layer, healed]),
    );
  },
);
