import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import {
  addStage,
  button,
  copy,
  field,
  fill,
  outputText,
  run,
  SAMPLING,
  setPrompt,
} from "./actions.mjs";
import { api, GUARDED, OPEN, pageTest, required } from "./browser.mjs";

const HOSTILE = [
  `it's '; touch a; ' "$(touch b)" \`touch c\` $HOME !! \\' \\\\ \\`,
  `""" + open("d", "w").name + """ true null {x} %s`,
  "EOF\t\u001b[201~ \u202e \u2028 \u{e0041} 🦀 é \\",
].join("\n");

/** Runs a copied command in an empty folder, which must stay empty. */
async function execute(program, command, variables = {}) {
  const cwd = await mkdtemp(join(tmpdir(), "logitbox-page-"));
  try {
    const env = { ...process.env, no_proxy: "*", ...variables };
    const { stdout } = await promisify(execFile)(program, ["-c", command], { cwd, env });
    assert.deepEqual(await readdir(cwd), []);
    return JSON.parse(stdout);
  } finally {
    await rm(cwd, { recursive: true });
  }
}

async function executeAll(page, subject, variables) {
  const [curl, python] = [await copy(page, subject, "curl"), await copy(page, subject, "Python")];
  assert.doesNotMatch(curl + python, /(?!\n)[\p{C}\p{Zl}]|secret/u);
  return [
    await execute("sh", curl, variables),
    await execute("bash", curl, variables),
    await execute(required("PYTHON"), python, variables),
  ];
}

pageTest(
  "copied commands carry a hostile prompt unchanged, and run none of it",
  async (page) => {
    await setPrompt(page, HOSTILE);
    const { tokens } = await api("tokenize", { prompt: HOSTILE });
    for (const { results } of await executeAll(page, "the settings")) {
      assert.deepEqual(results[0].provenance.context, tokens);
    }
  },
  { url: `${OPEN}/#score` },
);

pageTest("a copied branch gives the text that is shown", async (page) => {
  await setPrompt(page, "One, two,", { max_tokens: 6, seed: 1 });
  await addStage(page, "min-tokens", { count: 6 });
  await addStage(page, "ban-phrases", { phrases: "true null" });
  await page.getByLabel("ignore_case").selectOption("false");
  await run(page);
  await run(page, () =>
    page
      .getByRole("button", { name: /^Branch with/ })
      .first()
      .click(),
  );
  for (const { text } of await executeAll(page, "this run"))
    assert.equal(text, await outputText(page));
});

pageTest(
  "the key is in no command or link, and comes from the environment",
  async (page) => {
    await page.getByLabel("API key").fill("secret");
    await button(page, "Use this key").click();
    const settings = { max_tokens: 3, seed: 1 };
    await setPrompt(page, "One, two,", settings);
    const expected = await api("generate", { prompt: "One, two,", ...SAMPLING, ...settings });
    for (const { tokens } of await executeAll(page, "the settings", { LOGITBOX_KEY: "secret" })) {
      assert.deepEqual(tokens, expected.tokens);
    }
    const link = await copy(page, "the settings", "link");
    assert.doesNotMatch(link + atob(link.split("=")[1]), /secret/);
  },
  { url: GUARDED },
);

pageTest("a link restores the settings in another tab", async (page) => {
  await setPrompt(page, HOSTILE, { max_tokens: 2, seed: 4, top_k: 7 });
  await addStage(page, "dry", { base: 2 });
  await button(page, "Move dry later").click();
  const other = await page.context().newPage();
  await page.bringToFront();
  await other.goto(await copy(page, "the settings", "link"));
  const sent = await run(page);
  await other.bringToFront();
  assert.deepEqual(await run(other), sent);

  await fill(other, { top_k: 8 });
  await other.reload();
  assert.equal(await field(other, "top_k").inputValue(), "8");
});

pageTest("a link holds only what is on screen", async (page) => {
  const linked = async () => atob((await copy(page, "the settings", "link")).split("=")[1]);
  for (const view of ["Generate", "Score"]) {
    await page.getByRole("link", { name: view }).click();
    await button(page, view).waitFor();
    await setPrompt(page, "raw words");
    await page.getByRole("radio", { name: "Chat" }).check();
    await button(page, "Start the reply").click();
    await fill(page, { "Message 1": "chat words", "The reply starts with": "reply words" });
    assert.deepEqual((await linked()).match(/\w+ words/g), ["chat words", "reply words"]);
    await page.getByRole("radio", { name: "Raw prompt" }).check();
    assert.deepEqual((await linked()).match(/\w+ words/g), ["raw words"]);
  }
});

pageTest("links of the first format still open", async (page) => {
  const links = await readFile(new URL("../frozen/links-1.txt", import.meta.url), "utf8");
  const [generate, score, playground] = links.trim().split("\n");
  const shows = async (link, text) => {
    await page.goto(`${OPEN}/${link}`);
    const isShown = (wanted) =>
      [...document.querySelectorAll("input, textarea")].some(({ value }) => value === wanted);
    await page.waitForFunction(isShown, text);
  };
  await shows(score, " four");
  await shows(playground, "3, 2.5, -1");
  await shows(generate, "three");
  const { prompt, plugins, top_k, seed } = await run(page);
  assert.deepEqual([prompt, top_k, seed], ["Café: one, two,", 7, 4]);
  assert.deepEqual(plugins[0].params, { phrases: ["three"] });
  await page.getByRole("radio", { name: "Chat" }).check();
  assert.equal(await field(page, "Message 1").inputValue(), "Hi");
});

pageTest(
  "a damaged link says so, and leaves the page working",
  async (page) => {
    assert.match(await page.getByRole("alert").textContent(), /link is damaged/);
    await page.getByRole("table").waitFor();
  },
  { url: `${OPEN}/#playground=${btoa('{"chain": 7}')}` },
);
