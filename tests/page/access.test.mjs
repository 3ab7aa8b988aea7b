import assert from "node:assert/strict";
import { button, FRANCE, field, outputText, region, run, setPrompt, tokens } from "./actions.mjs";
import { OPEN, pageTest } from "./browser.mjs";

const hasFocus = (locator) => locator.evaluate((element) => element === document.activeElement);

async function tabTo(locator) {
  for (let presses = 0; presses < 100; presses++) {
    if (await hasFocus(locator)) return;
    await locator.page().keyboard.press("Tab");
  }
  assert.fail(`Tab never reached ${locator}`);
}

pageTest("a keyboard alone can reorder, generate, inspect and branch", async (page) => {
  const { keyboard } = page;
  await setPrompt(page, FRANCE, { max_tokens: 5, seed: 3 });
  await tabTo(button(page, "Move temperature later"));
  await keyboard.press("Enter");
  await keyboard.press("Enter");
  await tabTo(field(page, "Prompt"));
  const { order } = await run(page, () => keyboard.press("Control+Enter"));
  assert.deepEqual(order, ["top_k", "top_p", "temperature", "min_p"]);

  const before = await outputText(page);
  await tabTo(page.getByRole("listbox"));
  await keyboard.press("End");
  await keyboard.press("ArrowLeft");
  await page.getByRole("heading", { name: /^Token 4/ }).waitFor();
  await tabTo(page.getByRole("button", { name: /^Branch with/ }).first());
  assert.equal((await run(page, () => keyboard.press("Enter"))).forced.length, 4);
  assert.notEqual(await outputText(page), before);
  assert.ok(await hasFocus(region(page, "Token")));
});

pageTest(
  "no view is wider than a phone",
  async (page) => {
    const assertFits = async () => {
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320);
    };
    await run(page, () => button(page, "Only JSON").click());
    await tokens(page).nth(2).click();
    await assertFits();
    await page.getByRole("link", { name: "Score" }).click();
    await button(page, "Score").click();
    await page.getByRole("button", { name: /␣Lyon/ }).click();
    await assertFits();
    await page.getByRole("link", { name: "Playground" }).click();
    await region(page, "Distribution").waitFor();
    await assertFits();
  },
  { viewport: { width: 320, height: 700 }, hasTouch: true },
);

pageTest(
  "the theme follows the system until it is switched",
  async (page) => {
    const isDark = () =>
      page.evaluate(
        () => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)) < 128,
      );
    assert.equal(await isDark(), true);
    await button(page, "Switch between light and dark").click();
    await page.reload();
    assert.equal(await isDark(), false);
  },
  { colorScheme: "dark" },
);

pageTest(
  "the shades differ without their colours",
  async (page) => {
    await button(page, "Score").click();
    await region(page, "Scores").waitFor();
    const underlines = await page
      .locator(".legend [data-shade]")
      .evaluateAll((shades) => shades.map((shade) => getComputedStyle(shade).borderBottomStyle));
    assert.equal(new Set(underlines).size, 5);
  },
  { url: `${OPEN}/#score` },
);

pageTest("it works under a proxy's path prefix, and asks no one else", async (page) => {
  const prefix = `${OPEN}/llm/`;
  const strays = [];
  await page.route("**", async (route) => {
    const url = route.request().url();
    if (!url.startsWith(prefix)) return strays.push(url) && route.abort();
    await route.fulfill({ response: await route.fetch({ url: url.replace("/llm/", "/") }) });
  });
  await page.goto(`${prefix}#playground`);
  await region(page, "Distribution").waitFor();
  assert.deepEqual(strays, []);
});
