import assert from "node:assert/strict";
import { button, enterKey, errorOf, field, fill, region, run, setPrompt } from "./actions.mjs";
import { GUARDED, pageTest } from "./browser.mjs";

const url = GUARDED;
const submit = (page, name) => button(page, name).click();

/** From now on the server sees an unknown key in place of this one. */
async function revoke(page, key) {
  await page.route("**/v1/*", (route) => {
    const headers = route.request().headers();
    if (headers.authorization === `Bearer ${key}`) headers.authorization = "Bearer revoked";
    return route.continue({ headers });
  });
}

pageTest(
  "a server that is down is not taken for a wrong key",
  async (page) => {
    const input = page.getByLabel("API key");
    for (const outage of [(route) => route.abort(), (route) => route.fulfill({ status: 502 })]) {
      await page.reload();
      await input.waitFor();
      await page.route("**/v1/*", outage);
      await enterKey(page, "secret");
      assert.match(await page.getByRole("alert").textContent(), /can't be reached/);
      assert.equal(await input.getAttribute("aria-invalid"), "false");
      await page.unrouteAll();
    }
    await submit(page, "Use this key");
    await button(page, "Generate").waitFor();
  },
  { url },
);

pageTest(
  "a revoked key is named as the cause, and its error goes when it is replaced",
  async (page) => {
    const heading = page.getByRole("heading", { name: "The server no longer accepts your key" });
    await enterKey(page, "outer");
    await fill(page, { "Message 1": "Mine", max_tokens: 1 });
    await revoke(page, "outer");
    await submit(page, "Generate");
    await heading.waitFor();
    await enterKey(page, "wrong");
    assert.match(await errorOf(page.getByLabel("API key")), /didn't accept/);
    await button(page, "Forget key").waitFor();
    await enterKey(page, "secret");
    assert.equal(await field(page, "Message 1").inputValue(), "Mine");
    assert.equal(await page.getByRole("alert").count(), 0);

    await page.getByRole("link", { name: "Score" }).click();
    await page.unrouteAll();
    await revoke(page, "secret");
    await submit(page, "Score");
    await heading.waitFor();
    await enterKey(page, "outer");
    await button(page, "Score").waitFor();
    assert.equal(await page.getByRole("alert").count(), 0);
  },
  { url },
);

pageTest(
  "forgetting the key also clears the prompts, the results and the undo",
  async (page) => {
    const stored = () => page.evaluate(() => JSON.stringify([sessionStorage, localStorage]));
    await enterKey(page, "secret");
    await button(page, "Add a message").click();
    await fill(page, { "Message 1": "private chat", "Message 2": "private row" });
    await button(page, "Remove message 2").click();
    await setPrompt(page, "private prompt", { max_tokens: 1 });
    await run(page);
    await page.getByRole("link", { name: "Score" }).click();
    await fill(page, { "Continuation 1": "private continuation" });
    await button(page, "Remove continuation 2").click();
    await button(page, "Undo removing continuation 2").click();
    assert.match(await stored(), /private row/);

    await button(page, "Forget key").click();
    await page.getByLabel("API key").waitFor();
    assert.doesNotMatch(await stored(), /private|secret/);
    await enterKey(page, "secret");
    await page.getByRole("link", { name: "Generate" }).click();
    assert.doesNotMatch(await field(page, "Message 1").inputValue(), /private/);
    assert.equal(await region(page, "Output").or(region(page, "Undo and redo")).count(), 0);
  },
  { url },
);
