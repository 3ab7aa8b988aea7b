import assert from "node:assert/strict";
import { button, errorOf, field, fill, run, tokens } from "./actions.mjs";
import { pageTest } from "./browser.mjs";
import { branchButtons } from "./output.mjs";

const PHONE = { viewport: { width: 390, height: 800 }, hasTouch: true };

pageTest(
  "a wide table keeps its final column in view, and no token is split over two lines",
  async (page) => {
    await run(page, () => button(page, "A banned phrase").click());
    const note = page.getByText("Scroll sideways for all 5 stages");
    await note.waitFor();
    const { x, width } = await page.getByRole("columnheader", { name: /final/ }).boundingBox();
    assert.ok(x + width < PHONE.viewport.width);
    const split = await tokens(page).evaluateAll((all) =>
      all
        .filter((token) => /^ \S+$/.test(token.textContent) && token.getClientRects().length > 1)
        .map((token) => token.textContent),
    );
    assert.deepEqual(split, []);
    // This one has many candidates, whose labels must not widen the draw's strip.
    await tokens(page).nth(5).click();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
    await page.setViewportSize({ width: 1280, height: 800 });
    await note.waitFor({ state: "detached" });
  },
  PHONE,
);

pageTest(
  "the folded settings open for an error, and stay open while it is mended",
  async (page) => {
    const fold = page.getByRole("button", { name: /^Chain, length and seed/ });
    await fold.click();
    await fill(page, { top_p: 7 });
    await fold.click();
    await field(page, "top_p").waitFor({ state: "hidden" });
    await button(page, "Generate").click();
    assert.match(await errorOf(field(page, "top_p")), /from 0 to 1/);
    await fill(page, { top_p: 1 });
    await page.getByRole("alert").waitFor({ state: "detached" });
    assert.ok(await field(page, "top_p").isVisible());
  },
  PHONE,
);

pageTest(
  "the output comes into view, and so does a token that is tapped",
  async (page) => {
    const isInView = async (locator) => {
      const { y, height } = await locator.boundingBox();
      return y >= 0 && y + height <= page.viewportSize().height;
    };
    const fold = page.getByRole("button", { name: /^Chain, length and seed/ });
    await fold.tap();
    await fill(page, { max_tokens: 24, seed: 1 });
    // The open chain lies between the button and the output.
    await run(page, () => button(page, "Generate").tap());
    assert.ok(await isInView(tokens(page).first()));

    const firstRow = page.locator(".stages tbody tr").first();
    assert.ok(!(await isInView(firstRow)));
    await tokens(page).nth(1).tap();
    assert.ok(await isInView(firstRow));

    await firstRow.evaluate((row) => row.scrollIntoView());
    assert.ok(!(await isInView(tokens(page).first())));
    await run(page, () => branchButtons(page).first().tap());
    assert.ok(await isInView(tokens(page).nth(1)));
  },
  { ...PHONE, viewport: { width: 390, height: 660 } },
);
