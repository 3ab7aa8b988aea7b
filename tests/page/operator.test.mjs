// What the operator's keys and policy do to the page.

import assert from "node:assert/strict";
import { button, enterKey, FRANCE, region, run, SAMPLING, setPrompt, tokens } from "./actions.mjs";
import { api, GUARDED, pageTest } from "./browser.mjs";
import { percent, readStages, spelled } from "./numbers.mjs";

pageTest(
  "a key that may not look inside generates, and is told once what it lacks",
  async (page) => {
    await enterKey(page, "outer");
    const settings = { max_tokens: 5, seed: 1 };
    await setPrompt(page, FRANCE, settings);
    await run(page);
    const request = { prompt: FRANCE, ...SAMPLING, ...settings, logprobs: 0 };
    const { logprobs } = await api("generate", request);
    assert.deepEqual(
      await tokens(page).evaluateAll((all) => all.map((token) => token.ariaLabel)),
      logprobs.map((token) => `${spelled(token)} ${percent(Math.exp(token.logprob))}`),
    );
    await page.getByText("no candidates or branches").waitFor();

    await page.getByRole("link", { name: "Score" }).click();
    await button(page, "Score").click();
    assert.equal((await page.getByRole("alert").textContent()).match(/look inside/g).length, 1);
    await page.getByRole("link", { name: "Playground" }).click();
    await region(page, "Input").getByText("this key may not use").waitFor();
  },
  { url: GUARDED },
);

pageTest(
  "a policy has a column, a note in the chain, and a reason for refusing a branch",
  async (page) => {
    await enterKey(page, "secret");
    await setPrompt(page, "The capital of Portugal is", { max_tokens: 2, temperature: 0 });
    const note = region(page, "Sampling chain").getByText("operator's policy");
    assert.equal(await note.count(), 0);
    await run(page);
    const [, policy] = await readStages(page);
    assert.equal(policy.name, "policy:ban-phrases");
    assert.match(await note.textContent(), /policy:ban-phrases/);

    // It wasn't drawn, so the plugin has had no cause to ban it yet.
    await button(page, "Branch with ␣Lisbon").click();
    const refusal = await region(page, "Token").getByRole("alert").textContent();
    assert.match(refusal, /^policy:ban-phrases bans “␣Lisbon” here.*went back/);
    assert.equal(await button(page, "Branch with ␣Lisbon").count(), 0);
    await button(page, "Next token").click();
    await page.getByRole("alert").waitFor({ state: "detached" });
  },
  { url: GUARDED },
);
