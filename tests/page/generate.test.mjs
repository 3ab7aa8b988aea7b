import assert from "node:assert/strict";
import {
  addStage,
  button,
  FRANCE,
  field,
  fill,
  outputText,
  region,
  run,
  SAMPLING,
  setPrompt,
  stageCard,
  tokens,
} from "./actions.mjs";
import { api, pageTest } from "./browser.mjs";
import { percent, readStages, spelled } from "./numbers.mjs";

pageTest("each token has the API's text and probability, and a shade to match", async (page) => {
  const request = { max_tokens: 20, seed: 5, temperature: 1.5 };
  await setPrompt(page, FRANCE, request);
  await run(page);
  const { logprobs } = await api("generate", {
    ...SAMPLING,
    ...request,
    prompt: FRANCE,
    logprobs: 0,
  });
  const shown = await tokens(page).evaluateAll((all) =>
    all.map((token) => [token.textContent, token.ariaLabel, Number(token.dataset.shade)]),
  );
  const expected = logprobs.map((token) => {
    const p = Math.exp(token.logprob);
    const shade = [0.75, 0.4, 0.1, 0.01].filter((floor) => p < floor).length;
    return [token.token, `${spelled(token)} ${percent(p)}`, shade];
  });
  assert.deepEqual(shown, expected);
  assert.match(
    await region(page, "Output").textContent(),
    new RegExp(`${logprobs.length} tokens.*seed 5`),
  );
});

pageTest("a reply joins the chat, and the next turn follows it", async (page) => {
  const settings = { max_tokens: 12, seed: 1 };
  await fill(page, { "Message 1": "Name a colour.", ...settings });
  await run(page);
  await button(page, "Add to the chat").click();
  await field(page, "Message 3").fill("Another?");
  const sent = await run(page);
  const first = { role: "user", content: "Name a colour." };
  const { text } = await api("generate", { messages: [first], ...SAMPLING, ...settings });
  assert.deepEqual(sent.messages, [
    first,
    { role: "assistant", content: text },
    { role: "user", content: "Another?" },
  ]);
});

pageTest("forms follow each schema, and the chain runs in the order shown", async (page) => {
  await setPrompt(page, FRANCE, { max_tokens: 1, stop: "\\n\\n\n END" });
  await addStage(page, "dry", { multiplier: 2.5, breakers: "[]" });
  await addStage(page, "ban-phrases", { phrases: "Paris\n Lyon" });
  await stageCard(page, "ban-phrases").getByLabel("ignore_case").selectOption("false");
  await addStage(page, "dry");
  await button(page, "Move top_k earlier").click();
  await button(page, "Move top_k earlier").click();
  await button(page, "Remove top_p").click();
  const sent = await run(page);
  assert.deepEqual(sent.stop, ["\n\n", " END"]);
  assert.deepEqual(sent.plugins, [
    { name: "dry", params: { multiplier: 2.5, breakers: [] } },
    { name: "ban-phrases", params: { phrases: ["Paris", " Lyon"], ignore_case: false } },
    { name: "dry", id: "dry-2", params: {} },
  ]);
  assert.deepEqual(
    (await readStages(page)).map(({ name }) => name),
    ["raw", "dry", "ban-phrases", "top_k", "dry-2", "temperature"],
  );
});

pageTest("each example does what it says", async (page) => {
  const example = (title) => run(page, () => button(page, title).click());
  await example("Only JSON");
  const json = JSON.parse((await tokens(page).allTextContents()).slice(0, -1).join(""));
  assert.deepEqual(Object.keys(json), ["city", "coastal"]);

  const { plugins } = await example("No end token at first");
  assert.ok((await tokens(page).count()) >= plugins[0].params.count);
  assert.match(await page.getByRole("row", { name: /im_end/ }).textContent(), /removed/);

  await example("A banned phrase");
  assert.doesNotMatch(await outputText(page), /paris/i);
});

pageTest("a character that spans tokens is shown whole", async (page) => {
  const text = "a🦀語";
  const { tokens: ids } = await api("tokenize", { prompt: text, add_special: false });
  assert.ok(ids.length > [...text].length);
  await setPrompt(page, FRANCE, { max_tokens: ids.length });
  await addStage(page, "scripted", { steps: JSON.stringify(ids.map((id) => [id])) });
  await run(page);
  assert.equal(await outputText(page), text);
  assert.equal(await tokens(page).count(), ids.length);
});

pageTest("a stopped run keeps its tokens, and can be branched", async (page) => {
  await setPrompt(page, FRANCE, { max_tokens: 2000 });
  await addStage(page, "min-tokens", { count: 2000 });
  const stopAfterTwo = async () => {
    await tokens(page).nth(1).waitFor();
    await button(page, "Stop").click();
  };
  const { seed } = await run(page, () => button(page, "Generate").click().then(stopAfterTwo));
  assert.match(
    await region(page, "Output").textContent(),
    new RegExp(`Stopped early · seed ${seed}`),
  );
  const branch = page.getByRole("button", { name: /^Branch with/ }).first();
  assert.equal((await run(page, () => branch.click().then(stopAfterTwo))).seed, seed);
});

pageTest("1,000 tokens are only ever appended, and nothing else is redrawn", async (page) => {
  await setPrompt(page, "Once upon a time", { max_tokens: 1000, seed: 1 });
  await addStage(page, "min-tokens", { count: 1000 });
  await run(page, async () => {
    await button(page, "Generate").click();
    await tokens(page).nth(1).waitFor();
    await page.evaluate(() => {
      const list = document.querySelector("[role=listbox]");
      window.seen = { appended: 0, other: 0 };
      const observer = new MutationObserver((changes) => {
        for (const { target, addedNodes, removedNodes, nextSibling } of changes) {
          const isAppend =
            list.contains(target) && addedNodes.length && !removedNodes.length && !nextSibling;
          window.seen[isAppend ? "appended" : "other"]++;
        }
      });
      for (const part of [
        list,
        document.querySelector(".stages"),
        document.querySelector(".chain"),
      ]) {
        observer.observe(part, {
          subtree: true,
          childList: true,
          attributes: true,
          characterData: true,
        });
      }
    });
  });
  assert.equal(await tokens(page).count(), 1000);
  const seen = await page.evaluate(() => window.seen);
  assert.ok(seen.appended > 0);
  assert.equal(seen.other, 0);
});
