import assert from "node:assert/strict";
import {
  addStage,
  button,
  copy,
  field,
  fill,
  holdBack,
  stageCard,
  stageNames,
  valuesIn,
} from "./actions.mjs";
import { OPEN, pageTest } from "./browser.mjs";

const messages = (page) => valuesIn(page.getByRole("textbox", { name: /^Message / }));
const continuations = (page) => valuesIn(page.getByRole("textbox", { name: /^Continuation / }));

async function writeChat(page, texts) {
  for (const [index, text] of texts.entries()) {
    if (index) await button(page, "Add a message").click();
    await field(page, `Message ${index + 1}`).fill(text);
  }
}

pageTest("an example can be undone, and what was typed over it can be had again", async (page) => {
  await holdBack(page, "inspect");
  await fill(page, { "Message 1": "Mine", top_k: 7 });
  const chain = await stageNames(page);
  await button(page, "Only JSON").click();
  await fill(page, { "Message 1": "Typed since" });
  await button(page, "Undo the example “Only JSON”").click();
  assert.deepEqual(await messages(page), ["Mine"]);
  assert.deepEqual(await stageNames(page), chain);
  assert.equal(await field(page, "top_k").inputValue(), "7");

  // Even after another step.
  await button(page, "Remove min_p").click();
  await button(page, "Redo the example “Only JSON”").click();
  assert.deepEqual(await messages(page), ["Typed since"]);
  assert.equal((await stageNames(page))[0], "json");
});

pageTest("opening a link can be undone, after a change of hash or a fresh load", async (page) => {
  await fill(page, { "Message 1": "Theirs" });
  const link = await copy(page, "the settings", "link");
  for (const isFresh of [false, true]) {
    await fill(page, { "Message 1": `Mine ${isFresh}` });
    if (isFresh) await page.goto("about:blank");
    await page.goto(link);
    const undo = button(page, "Undo opening the link");
    await undo.waitFor();
    assert.deepEqual(await messages(page), ["Theirs"]);
    await undo.click();
    assert.deepEqual(await messages(page), [`Mine ${isFresh}`]);
  }
});

pageTest("a double-click on a × takes one row, and Undo brings each back", async (page) => {
  await writeChat(page, ["a", "b", "c"]);
  await button(page, "Remove message 1").dblclick();
  assert.deepEqual(await messages(page), ["b", "c"]);
  await button(page, "Remove temperature").dblclick();
  assert.deepEqual(await stageNames(page), ["top_k", "top_p", "min_p"]);
  await page.getByRole("link", { name: "Score" }).click();
  await button(page, "Remove continuation 1").dblclick();
  assert.equal((await continuations(page)).length, 2);

  await page.reload();
  await button(page, "Undo removing continuation 1").click();
  assert.equal((await continuations(page))[0], " Paris.");
  // It goes to the view that it changes.
  await button(page, "Undo removing temperature").click();
  assert.equal(await field(page, "temperature").inputValue(), "0.8");
  await button(page, "Undo removing message 1").click();
  assert.deepEqual(await messages(page), ["a", "b", "c"]);
  assert.ok(await button(page, "Undo").isDisabled());
});

pageTest("undoing a removal keeps the edits made since", async (page) => {
  await writeChat(page, ["a", "b", "c"]);
  await button(page, "Remove message 2").click();
  await fill(page, { "Message 2": "c, edited", seed: 5 });
  await button(page, "Undo removing message 2").click();
  assert.deepEqual(await messages(page), ["a", "b", "c, edited"]);
  assert.equal(await field(page, "seed").inputValue(), "5");

  // A chain can't have both of these, so the second waits in Redo.
  const base = field(stageCard(page, "dry"), "base");
  await addStage(page, "dry", { base: 2 });
  await button(page, "Remove dry").click();
  await addStage(page, "dry", { base: 3 });
  await button(page, "Undo removing dry").click();
  assert.deepEqual(await valuesIn(base), ["2"]);
  await button(page, "Redo removing dry").click();
  assert.deepEqual(await valuesIn(base), ["3"]);
});

pageTest(
  "Ctrl+Z undoes a step, except in a text field",
  async (page) => {
    const count = async () => (await continuations(page)).length;
    await button(page, "Remove continuation 3").click();
    await page.keyboard.press("Control+z");
    assert.equal(await count(), 3);
    await page.keyboard.press("Control+Shift+Z");
    assert.equal(await count(), 2);

    await field(page, "Continuation 1").pressSequentially("x");
    await page.keyboard.press("Control+z");
    assert.deepEqual(await continuations(page), [" Paris.", " Lyon."]);
  },
  { url: `${OPEN}/#score` },
);
