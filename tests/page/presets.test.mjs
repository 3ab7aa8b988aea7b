import assert from "node:assert/strict";
import { button, FRANCE, field, fill, outputText, run, SAMPLING, setPrompt } from "./actions.mjs";
import { api, pageTest } from "./browser.mjs";

const choose = (page, model) => page.getByLabel("Model", { exact: true }).selectOption(model);
const samplingOf = (body) => Object.keys(SAMPLING).filter((name) => name in body);

pageTest("a preset is listed apart, and runs with its own settings and plugins", async (page) => {
  const presets = page.locator("optgroup[label=Presets] option");
  assert.deepEqual(await presets.allTextContents(), ["plain (test)", "thinker (reasons)"]);
  await setPrompt(page, FRANCE, { max_tokens: 3 });
  await choose(page, "plain");
  assert.deepEqual(samplingOf(await run(page)), []);
  const { text } = await api("generate", { model: "plain", prompt: FRANCE, max_tokens: 3 });
  assert.equal(await outputText(page), text);
  assert.doesNotMatch(text, /Paris/);

  // An order that lacks the preset's temperature.
  await button(page, "Remove temperature").click();
  await button(page, "Move top_k later").click();
  assert.ok((await run(page)).order);
  assert.equal(await outputText(page), text);
});

pageTest("what overrides a preset is named, and a model gets the defaults back", async (page) => {
  const note = page.getByRole("note");
  await fill(page, { top_k: 7 });
  await choose(page, "plain");
  assert.match(await note.textContent(), /You override its top_k\./);
  assert.equal(await field(page, "temperature").getAttribute("placeholder"), "preset");
  await button(page, "Use the preset's").click();
  assert.doesNotMatch(await note.textContent(), /override/);
  await button(page, "Undo using the preset's settings").click();

  await choose(page, "test");
  assert.equal(await field(page, "temperature").inputValue(), "0.8");
  assert.equal(await field(page, "top_k").inputValue(), "7");

  await choose(page, "plain");
  const [request] = await Promise.all([
    page.waitForRequest("**/v1/inspect"),
    button(page, "Only JSON").click(),
  ]);
  assert.deepEqual(samplingOf(request.postDataJSON()), []);
});
