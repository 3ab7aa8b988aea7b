import assert from "node:assert/strict";
import {
  addStage,
  button,
  copy,
  enterKey,
  errorOf,
  FRANCE,
  field,
  fill,
  region,
  run,
  setPrompt,
  stageCard,
  tokens,
} from "./actions.mjs";
import { GUARDED, pageTest } from "./browser.mjs";

const submit = (page) => button(page, "Generate").click();

pageTest("an error is shown on the field or the stage at fault", async (page) => {
  const refusal = async (name, wrong, right) => {
    await fill(page, { [name]: wrong });
    await submit(page);
    const error = await errorOf(field(page, name));
    await fill(page, { [name]: right });
    return error;
  };
  await setPrompt(page, FRANCE);
  assert.match(await refusal("temperature", -1, 1), /from 0 up/);
  assert.match(await refusal("top_k", "4o", 40), /whole number/);
  assert.match(await refusal("Prompt", "word ".repeat(3000), FRANCE), /2048/);
  await addStage(page, "dry");
  assert.match(await refusal("base", 0, 2), /minimum of 1/);
  assert.match(await refusal("breakers", "[", ""), /JSON/);
  await addStage(page, "ban-phrases");
  await submit(page);
  assert.match(await stageCard(page, "ban-phrases").getByRole("alert").textContent(), /required/);
});

pageTest("a plugin that fails in mid-stream leaves the text so far", async (page) => {
  await setPrompt(page, FRANCE, { seed: 1 });
  await addStage(page, "rogue", { params: '{"fault": "error", "after": 3}' });
  await run(page);
  assert.match(await region(page, "Output").getByRole("alert").textContent(), /rogue.*it gave up/);
  assert.equal(await tokens(page).count(), 3);
});

pageTest("a server that can't be reached is reported", async (page) => {
  await page.context().setOffline(true);
  await submit(page);
  assert.match(await region(page, "Context").getByRole("alert").textContent(), /can't be reached/);
});

pageTest(
  "it asks for the key, and offers what that key may use",
  async (page) => {
    await enterKey(page, "wrong");
    assert.match(await errorOf(page.getByLabel("API key")), /didn't accept/);
    await enterKey(page, "secret");
    await page.locator("main:focus").waitFor();
    assert.deepEqual(
      await region(page, "Examples").getByRole("button").first().textContent(),
      "No end token at first",
    );
    await fill(page, { max_tokens: 2 });
    await run(page);

    await page.getByLabel("Model").selectOption("missing");
    await submit(page);
    assert.match(await errorOf(page.getByLabel("Model")), /unavailable/);

    await button(page, "Forget key").click();
    await page.getByLabel("API key").waitFor();
  },
  { url: GUARDED },
);

pageTest("a linked plugin that the key may not run is named on its card", async (page) => {
  await addStage(page, "json");
  const { hash } = new URL(await copy(page, "the settings", "link"));
  await page.goto(`${GUARDED}/${hash}`);
  await enterKey(page, "secret");
  await submit(page);
  await stageCard(page, "json").getByRole("alert").waitFor();
});
