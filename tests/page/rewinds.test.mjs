// Text that a plugin took back.

import assert from "node:assert/strict";
import {
  addStage,
  button,
  enterKey,
  FRANCE,
  outputText,
  region,
  run,
  SAMPLING,
  setPrompt,
  tokens,
} from "./actions.mjs";
import { api, GUARDED, pageTest } from "./browser.mjs";
import { assertShowsStep } from "./numbers.mjs";
import { branchButtons, idsOf, takenTokens } from "./output.mjs";

/** Each token in the order shown, with `~` around those that are struck through. */
const readOutput = (page) =>
  page.locator("[role=listbox] [role=option]").evaluateAll((all) =>
    all.map((token) => {
      const isStruck = getComputedStyle(token).textDecorationLine === "line-through";
      return isStruck ? `~${token.textContent}~${token.dataset.by ?? ""}` : token.textContent;
    }),
  );

pageTest("text that was taken back is struck through, and has its steps", async (page) => {
  const settings = { max_tokens: 2, seed: 2 };
  await setPrompt(page, FRANCE, settings);
  await addStage(page, "ban-phrases", { phrases: "Paris" });
  await run(page);
  const plugins = [{ name: "ban-phrases", params: { phrases: ["Paris"] } }];
  const request = { prompt: FRANCE, ...SAMPLING, ...settings, plugins, rewinds: true };
  const { steps } = await api("inspect", { ...request, max_tokens: 1, limit: 49152 });
  assert.deepEqual((await readOutput(page)).slice(0, 2), [
    "~ Paris~ban-phrases",
    steps[0].chosen.token,
  ]);
  const { text, usage } = await api("inspect", request);
  assert.equal(await outputText(page), text);
  await region(page, "Output").getByText(`2 tokens · ${usage.rewound_tokens} taken back`).waitFor();

  await page.getByRole("option", { name: "␣Paris, taken back by ban-phrases" }).first().click();
  await region(page, "Token").getByText("Then ban-phrases took it back").waitFor();
  await assertShowsStep(page, steps[0].taken_back[0].steps[0]);
  assert.equal(await branchButtons(page).count(), 0);
});

pageTest("a rewind inside text that was taken back later stands in its place", async (page) => {
  const ids = await idsOf(" one two three");
  const verdicts = [{ hold: 1 }, { rewind: 1 }, { hold: 2 }, { rewind: 3 }];
  await setPrompt(page, FRANCE, { max_tokens: 3 });
  await addStage(page, "scripted", {
    steps: JSON.stringify(ids.map((id) => [id])),
    verdicts: JSON.stringify(verdicts),
  });
  await run(page);
  assert.deepEqual(await readOutput(page), [
    ...["~ one~", "~ two~scripted", "~ two~", "~ three~scripted"],
    ...[" one", " two", " three"],
  ]);

  await takenTokens(page).nth(3).click();
  const [asked] = await Promise.all([
    page.waitForRequest("**/v1/logits"),
    button(page, "Show layer by layer").click(),
  ]);
  const prompt = (await api("tokenize", { prompt: FRANCE })).tokens;
  assert.deepEqual(asked.postDataJSON().prompt, [...prompt, ...ids.slice(0, 2)]);
});

pageTest(
  "text that the policy took back is hidden",
  async (page) => {
    await enterKey(page, "secret");
    await setPrompt(page, "The capital of Portugal is the city of", {
      max_tokens: 2,
      temperature: 0,
    });
    await run(page);
    assert.equal((await readOutput(page))[0], "~hidden token~policy:ban-phrases");
    assert.equal(await tokens(page).count(), 2);
    await takenTokens(page).first().click();
    await region(page, "Token")
      .getByText("The operator's policy (policy:ban-phrases) took this")
      .waitFor();
    assert.doesNotMatch(await page.locator(".results").innerHTML(), /Lisbon/);
  },
  { url: GUARDED },
);
