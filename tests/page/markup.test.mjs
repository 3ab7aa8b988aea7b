import assert from "node:assert/strict";
import {
  addStage,
  button,
  field,
  fill,
  outputText,
  region,
  run,
  setPrompt,
  stageCard,
} from "./actions.mjs";
import { api, pageTest } from "./browser.mjs";

const MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>";

async function assertStaysText(locator) {
  assert.ok((await locator.textContent()).includes(MARKUP));
  assert.equal(await locator.page().locator("main :is(img, script)").count(), 0);
}

pageTest("markup in a prompt, tokens, a search, an event or an error stays text", async (page) => {
  const { tokens } = await api("tokenize", { prompt: MARKUP, add_special: false });
  // No test plugin emits text of the client's choosing, so an event is added to the real stream.
  await page.route("**/v1/inspect", async (route) => {
    const response = await route.fetch();
    const event = { text: "", logprobs: [], events: [{ plugin: MARKUP, pos: 0, data: MARKUP }] };
    const body = `data: ${JSON.stringify(event)}\n\n${await response.text()}`;
    await route.fulfill({ contentType: "text/event-stream", body });
  });
  await setPrompt(page, MARKUP, { max_tokens: tokens.length });
  await addStage(page, "scripted", { steps: JSON.stringify(tokens.map((id) => [id])) });
  await page.getByLabel("trace").selectOption("true");
  await run(page);
  await run(page);
  assert.equal(await outputText(page), MARKUP);
  await assertStaysText(region(page, "Events"));
  assert.ok((await region(page, "Events").textContent()).includes(`{"accept":${tokens[0]}}`));

  await page.unrouteAll();
  await addStage(page, "best-of", { n: 1 });
  await run(page);
  await assertStaysText(page.getByRole("tree"));
  await assertStaysText(region(page, "Search").getByRole("status"));

  await addStage(page, "logit_bias", { biases: JSON.stringify({ [MARKUP]: 1 }) });
  await button(page, "Generate").click();
  await assertStaysText(page.getByRole("alert"));
  assert.equal(await field(page, "Prompt").inputValue(), MARKUP);
});

pageTest("markup in a plugin's description or schema stays text", async (page) => {
  const properties = {
    [MARKUP]: { type: "string", description: `\`${MARKUP}\``, default: MARKUP },
    choice: { enum: [MARKUP] },
    toString: { type: 7, description: {}, enum: "no list", $ref: "#/$defs/absent" },
    nothing: null,
  };
  const plugins = [{ name: "markup", description: MARKUP, params_schema: { properties } }];
  await page.route("**/v1/plugins", (route) => route.fulfill({ json: { plugins } }));
  await page.reload();
  await button(page, "Add a stage").click();
  await assertStaysText(page.getByRole("dialog"));
  await page.keyboard.press("Escape");
  await addStage(page, "markup");
  await fill(page, { toString: "1" });
  await assertStaysText(stageCard(page, "markup"));
});
