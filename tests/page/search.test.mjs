import assert from "node:assert/strict";
import { addStage, FRANCE, outputText, region, run, SAMPLING, setPrompt } from "./actions.mjs";
import { api, pageTest } from "./browser.mjs";
import { decimal } from "./numbers.mjs";

const SETTINGS = { max_tokens: 5, seed: 1 };

async function search(page, name, params) {
  await setPrompt(page, FRANCE, SETTINGS);
  await addStage(page, name, params);
  await run(page);
  const plugins = [{ name, params }];
  return api("inspect", { prompt: FRANCE, ...SAMPLING, ...SETTINGS, plugins, tree: true });
}

/** What the page should say of each branch, from its first token to its last. */
function branchesOf(tree) {
  const pathTo = (node) => (node.parent === null ? [node] : [...pathTo(tree[node.parent]), node]);
  const leaves = tree.filter((_, index) => !tree.some(({ parent }) => parent === index));
  return leaves.map(pathTo).map((path) => {
    const total = path.reduce((sum, { logprob }) => sum + logprob, 0);
    const tokens = `${path.length} token${path.length === 1 ? "" : "s"}`;
    return (
      `${path.at(-1).kept ? "The result" : "Dropped"} · ${tokens} · logprob ${decimal(total)} ` +
      `in all, and ${decimal(total / path.length)} on average${path.map(({ token }) => token).join("")}`
    );
  });
}

async function readBranches(page) {
  const branches = [];
  for (const leaf of await page.locator("[role=treeitem].last").all()) {
    await leaf.locator(".limb").click();
    branches.push(await region(page, "Search").getByRole("status").textContent());
  }
  return branches;
}

pageTest("a beam search is a tree of the API's branches, the result on top", async (page) => {
  const { tree, text } = await search(page, "beam-search", { width: 3 });
  assert.equal(await outputText(page), text);
  assert.equal(await page.locator(".limb > span").count(), tree.length);
  const topRow = await page.locator("[role=treeitem]:first-child").allTextContents();
  assert.equal(topRow.join(""), text);
  await region(page, "Token").getByText("The search kept the branch").waitFor();

  const status = region(page, "Search").getByRole("status");
  await page.getByRole("tree").press("ArrowDown");
  assert.match(await status.textContent(), /^Dropped/);
  const expected = branchesOf(tree);
  assert.ok(expected.length >= 3);
  assert.deepEqual((await readBranches(page)).sort(), expected.sort());
  await region(page, "Search")
    .getByText(`dropped ${expected.length - 1} branches`)
    .waitFor();
});

pageTest("tokens with no fork between them are joined in the tree", async (page) => {
  const { tree } = await search(page, "best-of", { n: 2 });
  const fork = tree.filter(({ parent }) => parent === null).length === 2 ? 0 : 1;
  assert.equal(await page.getByRole("treeitem").count(), fork + 2);
  assert.deepEqual((await readBranches(page)).sort(), branchesOf(tree).sort());
});

pageTest("beside a plugin that rewinds, a lost branch may have been taken back", async (page) => {
  await addStage(page, "ban-phrases", { phrases: "Paris" });
  await search(page, "best-of", { n: 4 });
  const card = region(page, "Search");
  await card.getByText(/\d+ branches were dropped or taken back/).waitFor();
  await card.locator(".dropped.last .limb").first().click();
  assert.match(await card.getByRole("status").textContent(), /^Dropped or taken back/);
});

pageTest("a tree that is too wide says that it scrolls", async (page) => {
  await search(page, "beam-search", { width: 3 });
  const note = region(page, "Search").getByText("Scroll sideways for the whole tree");
  assert.equal(await note.count(), 0);
  await page.setViewportSize({ width: 320, height: 800 });
  await note.waitFor();
});
