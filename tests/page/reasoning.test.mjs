import assert from "node:assert/strict";
import { button, field, fill, outputText, run, tokens } from "./actions.mjs";
import { pageTest } from "./browser.mjs";
import { idsOf, script } from "./output.mjs";

const fold = (page) => page.getByRole("button", { name: /^Reasoning/ });
const reasoning = (page) => page.getByRole("group", { name: "Reasoning" });

pageTest("reasoning folds apart from the answer, which alone joins the chat", async (page) => {
  const [thought, answer] = ["Seven divides it.\n</think>\n", "No."];
  const length = (await idsOf(thought)).length;
  await page.getByLabel("Model").selectOption("reasons");
  await fill(page, { "Message 1": "Is 91 a prime?", max_tokens: 20 });
  await script(page, thought + answer);
  await run(page);
  assert.equal(await fold(page).innerText(), `Reasoning\n${length} tokens`);
  assert.equal(await outputText(page), `${answer}<|endoftext|>`);
  await page.getByRole("heading", { name: `Token ${length + 1} No` }).waitFor();

  await fold(page).click();
  assert.equal(await reasoning(page).textContent(), thought);
  await tokens(page).first().click();
  await page.getByRole("heading", { name: "Token 1 Seven" }).waitFor();
  await fold(page).click();
  await reasoning(page).waitFor({ state: "detached" });
  await page.getByRole("listbox").press("ArrowLeft");
  await reasoning(page).waitFor();

  await button(page, "Add to the chat").click();
  assert.equal(await field(page, "Message 2").inputValue(), answer);
});

pageTest("a preset's reasoning that the limit cut short stays open", async (page) => {
  await page.getByLabel("Model").selectOption("thinker");
  await fill(page, { max_tokens: 3 });
  await run(page);
  assert.match(await fold(page).textContent(), /3 tokens, and no answer/);
  assert.equal(await reasoning(page).getByRole("option").count(), 3);
  assert.equal(await button(page, "Add to the chat").count(), 0);
});
