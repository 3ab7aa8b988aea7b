import assert from "node:assert/strict";
import { button, errorOf, FRANCE, field, fill, region } from "./actions.mjs";
import { api, OPEN, pageTest } from "./browser.mjs";
import { decimal, percent, spelled, whole } from "./numbers.mjs";

const url = `${OPEN}/#score`;

pageTest(
  "the heat map, totals, means and ranks are the API's",
  async (page) => {
    const continuations = [" Lyon.", " a city on the river Seine.", " Paris.", " qzx"];
    await button(page, "Add a continuation").click();
    for (const [index, text] of continuations.entries()) {
      await field(page, `Continuation ${index + 1}`).fill(text);
    }
    await button(page, "Score").click();
    const rows = region(page, "Scores").getByRole("listitem");
    await rows.first().waitFor();

    const { results } = await api("score", { prompt: FRANCE, continuations });
    const ranking = (measure) => results.toSorted((a, b) => b[measure] - a[measure]);
    assert.notDeepEqual(ranking("total_logprob"), ranking("mean_logprob"));
    for (const [index, score] of results.entries()) {
      assert.deepEqual(
        await rows.nth(index).getByRole("button").allTextContents(),
        score.tokens.map(
          (token) => `${spelled(token)}${percent(token.prob)}rank ${whole(token.vocab_rank)}`,
        ),
      );
      assert.deepEqual(
        await rows.nth(index).locator("dd").allTextContents(),
        ["total_logprob", "mean_logprob"].flatMap((measure) => [
          decimal(score[measure]),
          `${ranking(measure).indexOf(score) + 1} of 4`,
        ]),
      );
    }

    const [lyon] = results[0].tokens;
    await rows.first().getByRole("button").first().click();
    assert.deepEqual(
      await page.locator(".alternatives .value").allTextContents(),
      [...lyon.top, lyon].map(({ prob }) => percent(prob)),
    );
  },
  { url },
);

pageTest(
  "scores are marked while the input differs from theirs",
  async (page) => {
    const note = region(page, "Scores").getByText("The input has changed");
    await button(page, "Score").click();
    await region(page, "Scores").waitFor();
    await fill(page, { Prompt: "The capital of Spain is" });
    await note.waitFor();
    await button(page, "Score").click();
    await note.waitFor({ state: "detached" });
  },
  { url },
);

pageTest(
  "a continuation's faults are shown on it",
  async (page) => {
    await fill(page, { "Continuation 1": "Paris", "Continuation 2": "" });
    await page.getByText("joins the prompt's last word").waitFor();
    await button(page, "Score").click();
    assert.match(await errorOf(field(page, "Continuation 2")), /empty/);
  },
  { url },
);
