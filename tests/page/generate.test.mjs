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
import { branchButtons, hasFocus, holdBack, takenTokens } from "./output.mjs";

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

pageTest("a reply joins the chat as it stands, and that can be undone", async (page) => {
  const chat = () =>
    page
      .getByRole("textbox", { name: /^Message/ })
      .evaluateAll((all) => all.map(({ value }) => value));
  await fill(page, { "Message 1": "Name a colour.", max_tokens: 3, seed: 1 });
  await run(page);
  const reply = await outputText(page);

  await fill(page, { "Message 1": "Name one colour." });
  await button(page, "Add a message").click();
  await fill(page, { "Message 2": "Let me see." });
  await button(page, "Add to the chat").dblclick({ force: true });
  assert.deepEqual(await chat(), ["Name one colour.", "Let me see.", reply, ""]);
  await page.getByRole("button", { name: /^Undo/ }).click();
  assert.deepEqual(await chat(), ["Name one colour.", "Let me see."]);

  // A question that was typed ahead stays after the reply.
  await fill(page, { "Message 1": "Name a colour.", "Message 2": "Another?" });
  await page.getByLabel("Role of message 2").selectOption("user");
  await button(page, "Add to the chat").click();
  assert.deepEqual(await chat(), ["Name a colour.", reply, "Another?"]);
});

pageTest("an old result is marked while a reply is slow, and after a refusal", async (page) => {
  const output = region(page, "Output");
  const assertOld = async (reason, text) => {
    await output.getByText(`Old result: ${reason}`).waitFor();
    await page.waitForFunction(
      () => getComputedStyle(document.querySelector(".inspector")).opacity < 1,
    );
    assert.equal(await outputText(page), text);
  };
  await setPrompt(page, FRANCE, { max_tokens: 2, seed: 1 });
  await run(page);
  const text = await outputText(page);
  assert.doesNotMatch(await output.textContent(), /Old result/);

  await fill(page, { Prompt: "One, two,", temperature: -1 });
  await output.getByText("Old result: the settings have changed").waitFor();
  await button(page, "Generate").click();
  await page.getByRole("alert").waitFor();
  await assertOld("the new run gave nothing", text);

  await fill(page, { temperature: 0 });
  const { release } = await holdBack(page, "inspect");
  await run(page, async () => {
    await button(page, "Generate").click();
    await assertOld("waiting for the new one", text);
    release();
  });
  assert.match(await outputText(page), /^ three/);
  assert.doesNotMatch(await output.textContent(), /Old result/);
});

pageTest("an example and dropping runs can be undone", async (page) => {
  const undo = () => page.getByRole("button", { name: /^Undo/ }).click();
  await setPrompt(page, "One, two,", { max_tokens: 1 });
  await run(page);
  await run(page, () => button(page, "Only JSON").click());
  await button(page, "Keep only this one").click();
  assert.ok(await hasFocus(page.getByRole("listbox")));
  assert.equal(await region(page, "Runs and branches").count(), 0);
  await undo();
  assert.equal(await region(page, "Runs and branches").getByRole("listitem").count(), 2);
  await undo();
  assert.equal(await field(page, "Prompt").inputValue(), "One, two,");
});

pageTest(
  "the output is a few Tabs from the prompt, and the chain can be skipped to",
  async (page) => {
    await setPrompt(page, FRANCE, { max_tokens: 1 });
    await run(page, () => field(page, "Prompt").press("Control+Enter"));
    // Generate, and the three ways to copy, lie between.
    for (let presses = 0; presses < 5; presses++) await page.keyboard.press("Tab");
    assert.ok(await hasFocus(page.getByRole("listbox")));
    await button(page, "Skip to the sampling chain").press("Enter");
    assert.ok(await hasFocus(button(page, "Add a stage")));
  },
);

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
  assert.equal(await takenTokens(page).first().textContent(), " Paris");

  // The search finds a text that is more probable than the greedy one.
  const { prompt, max_tokens } = await example("A beam search");
  const greedy = await api("generate", { prompt, max_tokens, temperature: 0 });
  const continuations = [await outputText(page), greedy.text];
  const { results } = await api("score", { prompt, continuations });
  assert.ok(results[0].total_logprob > results[1].total_logprob);
  await region(page, "Search").waitFor();

  await example("Away from sunshine");
  const [raw, guided] = await readStages(page);
  assert.equal(await page.locator(".stages tbody th").first().textContent(), "␣perfect");
  assert.ok(guided.cells[0].bar < raw.cells[0].bar / 2);
  assert.match(await outputText(page), /rain/);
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

pageTest("a stopped run keeps its tokens and the focus, and can be branched", async (page) => {
  await setPrompt(page, FRANCE, { max_tokens: 2000 });
  await addStage(page, "min-tokens", { count: 2000 });
  const stopAfterTwo = async () => {
    await region(page, "Output").getByText("Generating").waitFor();
    await tokens(page).nth(1).waitFor();
    await button(page, "Stop").press("Enter");
  };
  const { seed } = await run(page, () => button(page, "Generate").click().then(stopAfterTwo));
  assert.match(
    await region(page, "Output").textContent(),
    new RegExp(`Stopped early · seed ${seed}`),
  );
  assert.ok(await hasFocus(button(page, "Stop")));
  const branch = branchButtons(page).first();
  assert.equal((await run(page, () => branch.click().then(stopAfterTwo))).seed, seed);
});

pageTest(
  "the tokens of a long text are only ever appended, and nothing else is redrawn",
  async (page) => {
    await setPrompt(page, "Once upon a time", { max_tokens: 150, seed: 1 });
    await addStage(page, "min-tokens", { count: 150 });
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
    assert.equal(await tokens(page).count(), 150);
    const seen = await page.evaluate(() => window.seen);
    assert.ok(seen.appended > 0);
    assert.equal(seen.other, 0);
  },
);
