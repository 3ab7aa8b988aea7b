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
  tokens,
} from "./actions.mjs";
import { api, pageTest } from "./browser.mjs";
import { assertShowsStep, spelled } from "./numbers.mjs";
import { branchButtons, candidateIds, takenTokens } from "./output.mjs";

const VOCABULARY = 49152;
const SETTINGS = { max_tokens: 8, seed: 3 };
const REQUEST = { prompt: FRANCE, ...SAMPLING, ...SETTINGS };

pageTest("a token's stages and draw are the API's", async (page) => {
  await setPrompt(page, FRANCE, SETTINGS);
  await addStage(page, "ban-phrases", { phrases: "Paris" });
  await run(page);
  const plugins = [{ name: "ban-phrases", params: { phrases: ["Paris"] } }];
  const { steps } = await api("inspect", { ...REQUEST, plugins, max_tokens: 2, limit: VOCABULARY });
  await tokens(page).nth(1).click();
  await assertShowsStep(page, steps[1]);
  await button(page, "Previous token").click();
  await button(page, "Show more candidates").click();
  await assertShowsStep(page, steps[0]);
});

pageTest("without a cut, the draw still falls on the chosen token", async (page) => {
  const settings = { max_tokens: 4, seed: 0, temperature: 1.6, top_k: 0, top_p: 1 };
  const inspect = async (limit) =>
    (await api("inspect", { prompt: FRANCE, ...settings, limit })).steps;
  const isAmongBest = (step) =>
    step.stages[1].candidates.slice(0, 20).some(({ id }) => id === step.chosen.id);
  while (new Set((await inspect(20)).map(isAmongBest)).size < 2) {
    assert.ok(++settings.seed < 50, "some seed must give both kinds of token");
  }
  await setPrompt(page, FRANCE, settings);
  await run(page);
  const steps = await inspect(VOCABULARY);
  for (const [index, step] of steps.entries()) {
    await tokens(page).nth(index).click();
    await assertShowsStep(page, step);
  }
});

pageTest("a branch is the API's, and its parent is kept", async (page) => {
  await setPrompt(page, FRANCE, SETTINGS);
  await run(page);
  const parent = await api("inspect", REQUEST);
  const other = parent.steps[2].stages[0].candidates.find(({ id }) => id !== parent.tokens[2]);
  // A branch repeats its parent's request, and not the form.
  await fill(page, { temperature: 2, seed: 9 });
  await tokens(page).nth(2).click();
  await run(page, () => button(page, `Branch with ${spelled(other)}`).click());
  const branch = await api("generate", {
    ...REQUEST,
    forced: [...parent.tokens.slice(0, 2), other.id],
  });
  assert.equal(await outputText(page), branch.text);
  assert.match(await region(page, "Token").textContent(), /You chose/);
  await tokens(page).nth(0).click();
  assert.equal(await page.locator(".draw b").textContent(), parent.steps[0].draw.toFixed(3));

  const history = region(page, "Runs and branches");
  await history.getByRole("button", { name: /^Run 1/ }).click();
  assert.equal(await outputText(page), parent.text);
  await history.getByRole("button", { name: /^Token 3/ }).click();
  assert.equal(await outputText(page), branch.text);
});

pageTest("no branch is offered where a plugin left one token", async (page) => {
  await setPrompt(page, FRANCE, { max_tokens: 1 });
  await addStage(page, "scripted", { steps: "[[260]]" });
  await run(page);
  assert.match(await region(page, "Token").textContent(), /The model gave it/);
  assert.doesNotMatch(await region(page, "Token").textContent(), /Pick another/);
});

pageTest("a token that a cut removed can be branched to, and a plugin's can't", async (page) => {
  await setPrompt(page, FRANCE, { ...SETTINGS, top_k: 1 });
  await addStage(page, "ban-phrases", { phrases: "Paris" });
  await run(page);
  assert.match(await page.getByRole("row", { name: /␣Paris/ }).textContent(), /removed/);
  assert.equal(await button(page, "Branch with ␣Paris").count(), 0);
  await run(page, () => button(page, "Branch with ␣located").click());
  assert.match(await outputText(page), /^ located/);
});

pageTest("a token that would complete a listed phrase is not offered", async (page) => {
  await setPrompt(page, FRANCE, { max_tokens: 3, seed: 3 });
  await addStage(page, "ban-phrases");
  assert.equal(await field(page, "patterns").getAttribute("placeholder"), null);
  const offersParis = async (phrases, choices = {}) => {
    await fill(page, { phrases });
    for (const [name, value] of Object.entries(choices)) {
      await page.getByRole("combobox", { name }).selectOption(value);
    }
    await run(page);
    await tokens(page).first().click();
    assert.doesNotMatch(await page.getByRole("row", { name: /␣Paris/ }).textContent(), /removed/);
    return (await button(page, "Branch with ␣Paris").count()) === 1;
  };
  assert.ok(!(await offersParis("Paris")));
  assert.ok(!(await offersParis("(\nPARI")));
  assert.ok(await offersParis("PARI", { ignore_case: "false" }));
  // It may yet become "Parisian".
  assert.ok(await offersParis("Paris", { whole_words: "true" }));
  await fill(page, { max_tokens: 1 });
  assert.ok(!(await offersParis("Paris")));
  assert.ok(await offersParis("aris"));
});

pageTest("a run that rewound under a random plugin can be branched after that", async (page) => {
  const settings = { max_tokens: 8, seed: 0 };
  const plugins = [{ name: "ban-phrases", params: { phrases: ["sea"] } }, { name: "xtc" }];
  const messages = [{ role: "user", content: "Describe the sea in one sentence." }];
  await addStage(page, "ban-phrases", { phrases: "sea" });
  await addStage(page, "xtc");
  for (const seed of [1, 4]) {
    await fill(page, { ...settings, seed });
    const { order } = await run(page);
    assert.ok((await takenTokens(page).count()) > 0);
    const parent = await api("generate", {
      messages,
      ...SAMPLING,
      plugins,
      order,
      ...settings,
      seed,
    });
    await tokens(page).last().click();
    const { forced } = await run(page, () => branchButtons(page).first().click());
    assert.deepEqual(forced.slice(0, -1), parent.tokens.slice(0, -1));
    await region(page, "Token").getByText("You chose").waitFor();
    assert.equal(await page.getByRole("alert").count(), 0);
  }
});

pageTest("with a plugin after a cut, just the tokens that it kept are offered", async (page) => {
  await setPrompt(page, FRANCE, { max_tokens: 1, seed: 1 });
  await addStage(page, "typical");
  const order = () => page.locator(".chain h3").allTextContents();
  while ((await order()).indexOf("typical") < (await order()).indexOf("top_p")) {
    await button(page, "Move typical later").click();
  }
  const sent = await run(page);
  const request = { ...sent, stream: false };
  const [{ stages, chosen }] = (await api("inspect", request)).steps;
  const kept = stages.find(({ name }) => name === "typical").candidates.map(({ id }) => id);
  const { all, offered } = await candidateIds(page);
  assert.ok(offered.length > 0 && all.length > kept.length);
  assert.deepEqual(
    offered,
    kept.filter((id) => id !== chosen.id),
  );
  for (const id of offered) {
    assert.deepEqual((await api("inspect", { ...request, forced: [id] })).tokens, [id]);
  }
});

pageTest("a high max_tokens leaves 20 candidates, and a search as many as fit", async (page) => {
  await setPrompt(page, FRANCE, { max_tokens: 20000, temperature: 0, stop: "Paris" });
  await run(page);
  assert.equal((await candidateIds(page)).all.length, 20);
  await addStage(page, "beam-search", { width: 1 });
  await run(page);
  await region(page, "Search").waitFor();
});
