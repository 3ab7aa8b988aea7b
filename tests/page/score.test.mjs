import assert from "node:assert/strict";
import { button, errorOf, FRANCE, field, fill, holdBack, region } from "./actions.mjs";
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

pageTest(
  "a slow request marks the scores as old, and can be stopped",
  async (page) => {
    const note = region(page, "Scores").getByText("These scores are old");
    await button(page, "Score").click();
    const scores = await region(page, "Scores").getByRole("list").textContent();
    await holdBack(page, "score");
    await button(page, "Score").click();
    assert.match(await note.textContent(), /on their way/);

    await Promise.all([page.waitForEvent("requestfailed"), button(page, "Stop").press("Enter")]);
    await note.waitFor({ state: "detached" });
    assert.equal(await page.locator(":focus").textContent(), "Score");
    assert.equal(await region(page, "Scores").getByRole("list").textContent(), scores);
    assert.equal(await page.getByRole("alert").count(), 0);
  },
  { url },
);

pageTest(
  "an error marks the box at fault, and leaves the scores marked as old",
  async (page) => {
    const long = " word".repeat(2100);
    const marked = page.locator("[aria-invalid=true]");
    await button(page, "Score").click();
    const scores = await region(page, "Scores").getByRole("list").textContent();
    for (const name of ["Continuation 2", "Prompt"]) {
      await fill(page, { [name]: long });
      await button(page, "Score").click();
      assert.match(await errorOf(field(page, name)), /2048/);
      assert.equal(await marked.count(), 1);
      await region(page, "Scores").getByText("old. The last request failed").waitFor();
      assert.equal(await region(page, "Scores").getByRole("list").textContent(), scores);
      await fill(page, { [name]: "a" });
    }

    // The row moves up while the request is out.
    const release = await holdBack(page, "score");
    await fill(page, { "Continuation 2": "" });
    await button(page, "Score").click();
    await button(page, "Remove continuation 1").click();
    release();
    assert.match(await errorOf(field(page, "Continuation 1")), /^it is empty/);
  },
  { url },
);

pageTest(
  "a misplaced space gets a hint, in a chat and in any script",
  async (page) => {
    const hint = page.locator(".continuation").first().locator(".hint");
    const assertHint = async (text, expected) => {
      await fill(page, { "Continuation 1": text });
      assert.match((await hint.allTextContents()).join(""), expected, text);
    };
    for (const [Prompt, text, expected] of [
      ["Столица Франции это", "Париж", /joins the prompt's last word/],
      ["Столица Франции это", " Париж", /^$/],
      ["फ़्रांस की राजधानी", "पेरिस", /joins/],
      ["عاصمة فرنسا هي", "باريس", /joins/],
      ["法国的首都是", "巴黎", /^$/],
      ["法国的首都是", " 巴黎", /no spaces between words/],
      ["It is ", "Paris", /last space is a token of its own/],
    ]) {
      await fill(page, { Prompt });
      await assertHint(text, expected);
    }

    await page.getByRole("radio", { name: "Chat" }).check();
    for (const text of [" Paris.", " Париж", "\u3000巴黎"]) await assertHint(text, /leading space/);
    await assertHint("Paris.", /^$/);
    await button(page, "Start the reply").click();
    await fill(page, { "The reply starts with": "Это" });
    await assertHint("Париж", /joins the reply's last word/);
    await assertHint(" Париж", /^$/);
  },
  { url },
);

pageTest(
  "on a phone the scores come into view, and so do a token's alternatives",
  async (page) => {
    const assertInView = async (locator) => {
      const { y, height } = await locator.boundingBox();
      assert.ok(y >= 0 && y + height <= page.viewportSize().height + 1, `${locator} is at ${y}`);
    };
    await button(page, "Score").tap();
    const rows = region(page, "Scores").getByRole("listitem");
    await assertInView(rows.first());
    await rows.last().getByRole("button").first().tap();
    await assertInView(page.getByRole("table"));
  },
  { url, viewport: { width: 390, height: 560 }, hasTouch: true },
);
