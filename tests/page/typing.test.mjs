// Numbers and JSON, as people type them.

import assert from "node:assert/strict";
import { addStage, button, copy, errorOf, field, fill, region, stageNames } from "./actions.mjs";
import { api, OPEN, pageTest } from "./browser.mjs";
import { percent, readStages } from "./numbers.mjs";

const url = `${OPEN}/#playground`;
const settled = (page) => page.locator("[aria-label=Distribution][aria-busy=false]").waitFor();

/** Types into the playground, and returns the body that it sends. */
async function sentAfter(page, values) {
  await settled(page);
  const [request] = await Promise.all([page.waitForRequest("**/v1/inspect"), fill(page, values)]);
  await settled(page);
  return request.postDataJSON();
}

/** The body of the settings' curl command, as text. */
async function copiedBody(page) {
  return (await copy(page, "the settings", "curl")).split("-d '")[1].slice(0, -1);
}

pageTest(
  "a list of logits is read however it is written",
  async (page) => {
    const lists = [
      [[2, 1, 0], "2,0 1,0 0,0", "2,1,0", "(2, 1, 0)", "2; 1; 0", "[2,1,0]", "{2\t1\n0}"],
      [[2, 1, 0], "tensor([2., 1., 0.])", "２，１，０", "٢، ١، ٠", "२ १ ०", "2,0, 1,0, 0,0"],
      [[2.5, -1, 0.125], "2,5; −1; 0,125", "2.5,-1,.125", "+2,5\u00a0–1 1,25e-1"],
      [[2, 5, -1], "2,5,-1"],
      [[2.5, 1.5, 3], "2.5,1.5,3", "2.5,1.5 3"],
      [[1, 234], "[1,234]", "1, 234"],
    ];
    for (const [logits, ...spellings] of lists) {
      for (const Logits of spellings) {
        assert.deepEqual((await sentAfter(page, { Logits })).logits, logits, Logits);
      }
    }
  },
  { url },
);

pageTest(
  "a list that has two readings is refused, with the cause",
  async (page) => {
    const refusals = {
      "1,000": /comma in 1,000 can mark thousands or decimals. Write 1000 or 1\. For two/,
      "2,5": /2,5 can be one number or several/,
      "2,1, 0": /2,1 can be one number or several/,
      "2,5 1.5": /2,5 can be one number or several/,
      "1,234.5 2": /1,234.5 can be one number or several/,
      "1.000,5 2": /1.000,5 can be one number or several/,
      "2,5 1,5,0,5": /2,5 can be one number or several/,
      "2,1,0 3,4": /2,1,0 can be one number or several/,
      "1.000,5": /1.000,5 can be one number or several/,
      "2,-1; 3,4": /3,4 can be one number or several/,
      "1,234,567": /1,234,567 can be one number or several/,
      "10² 1": /10² is not a number/,
      "inf 1": /inf is out of range/,
      "-inf -inf": /no token can be drawn/,
    };
    for (const [Logits, message] of Object.entries(refusals)) {
      await settled(page);
      await fill(page, { Logits });
      assert.match(await errorOf(field(page, "Logits")), message);
    }
    await region(page, "Distribution").getByText("This result is old").waitFor();
  },
  { url },
);

pageTest(
  "-inf bans a token, and the others keep their numbers",
  async (page) => {
    await sentAfter(page, { Logits: "-inf, 2, −∞, 1" });
    const [raw] = await readStages(page);
    const best = 1 / (1 + Math.exp(-1));
    assert.deepEqual(
      raw.cells.map(({ id, shown }) => [id, shown]),
      [...["removed", percent(best), "removed", percent(1 - best)].entries()],
    );
    const request = { logits: [-1e9, 2, -1e9, 1], temperature: 1.5, top_p: 0.8, seed: 2 };
    const [{ chosen }] = (await api("inspect", request)).steps;
    assert.equal(await page.locator(".stages .chosen").getAttribute("data-id"), `${chosen.id}`);
  },
  { url },
);

pageTest("each numeric field takes a decimal comma, and refuses an unclear one", async (page) => {
  await addStage(page, "penalties", { presence_penalty: "−0,25" });
  await addStage(page, "dry", { multiplier: "１，５" });
  await addStage(page, "min-tokens", { stop_tokens: "(3; 4)" });
  await fill(page, { temperature: "0,6", top_p: ",5", top_k: " ٤٠ ", seed: "1 000 000" });
  assert.equal(await page.getByRole("slider", { name: "temperature" }).inputValue(), "0.6");
  const body = JSON.parse(await copiedBody(page));
  assert.deepEqual(
    [body.presence_penalty, body.temperature, body.top_p, body.top_k, body.seed],
    [-0.25, 0.6, 0.5, 40, 1_000_000],
  );
  assert.deepEqual(
    body.plugins.map(({ params }) => params),
    [{ multiplier: 1.5 }, { stop_tokens: [3, 4] }],
  );

  for (const [name, typed] of [
    ["max_tokens", "1,000"],
    ["max_tokens", "1.000"],
    ["temperature", "1,000"],
  ]) {
    await fill(page, { [name]: typed });
    await button(page, "Generate").click();
    assert.match(await errorOf(field(page, name)), /thousands or decimals. Write 1000 or 1\./);
    await fill(page, { [name]: 1 });
  }
});

pageTest("a schema keeps its order and its digits, to the server and in commands", async (page) => {
  const properties = '{"b":{"const":1},"2":{"const":2},"1":{"const":3}}';
  const schema = `{"type":"object","properties":${properties},"required":["b","2","1"]}`;
  await addStage(page, "json", { schema });
  await fill(page, { max_tokens: 30, temperature: 0 });
  const [request] = await Promise.all([
    page.waitForRequest("**/v1/inspect"),
    button(page, "Generate").click(),
  ]);
  assert.ok(request.postData().includes(schema));
  await page.getByRole("listbox").getByText("3", { exact: true }).waitFor();
  assert.match(await page.getByRole("listbox").textContent(), /"b".*"2".*"1"/s);

  const exact = '{"enum":[{"9":"a\\":","__proto__":1,"0":9007199254740993}]}';
  await fill(page, { schema: exact });
  for (const [subject, json] of Object.entries({ "this run": schema, "the settings": exact })) {
    for (const format of ["curl", "Python"]) {
      const command = await copy(page, subject, format);
      assert.ok(command.replace(/\s/g, "").includes(json), command);
    }
  }
});

pageTest("a stage that steers by the draw goes last, and stays there", async (page) => {
  for (const last of ["mirostat", "adaptive-p"]) {
    await button(page, "Remove min_p").click();
    await addStage(page, last);
    await addStage(page, "min_p");
    const order = ["temperature", "top_k", "top_p", "min_p", last];
    assert.deepEqual(await stageNames(page), order);
    assert.deepEqual(JSON.parse(await copiedBody(page)).order, order);
    await button(page, `Remove ${last}`).click();
  }
});
