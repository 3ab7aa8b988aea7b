// Compares the numbers on the page with the API's.

import assert from "node:assert/strict";

export const percent = (p) => (p < 0.00005 ? "<0.01%" : `${(100 * p).toFixed(2)}%`);
export const decimal = (value) => value.toFixed(2).replace("-", "−");
export const whole = (value) => value.toLocaleString("en-US");
export const spelled = ({ token }) => token.replaceAll(" ", "␣").replaceAll("\n", "\\n");

export function readStages(page) {
  return page.locator("table.stages").evaluate((table) => {
    const text = (parent, selector) => parent.querySelector(selector)?.textContent;
    const share = (cell) =>
      Number.parseFloat(cell.querySelector(".fill")?.style.width ?? "NaN") / 100;
    return [...table.tHead.rows[0].cells].slice(1).map((heading) => ({
      name: text(heading, "b"),
      kept: text(heading, ".kept"),
      entropy: text(heading, ".entropy"),
      loss: text(heading, ".loss"),
      cells: [...table.tBodies[0].rows].map((row) => {
        const cell = row.cells[heading.cellIndex];
        const shown = text(cell, ".value") ?? cell.textContent.trim();
        return { id: Number(row.dataset.id), shown, bar: share(cell) };
      }),
    }));
  });
}

/** `step` must list every token, so that it proves what was removed. */
export async function assertShowsStep(page, step) {
  const columns = await readStages(page);
  assert.deepEqual(
    columns.map(({ name }) => name),
    step.stages.map(({ name }) => name),
  );
  for (const [index, stage] of step.stages.entries()) {
    const { kept, entropy, loss, cells } = columns[index];
    const before = step.stages[index - 1] ?? stage;
    assert.equal(stage.candidates.length, stage.kept);
    assert.equal(kept, `${whole(stage.kept)} kept`);
    assert.equal(entropy, `entropy ${Math.abs(stage.entropy).toFixed(2)}`);
    assertLoss(loss, before, stage);
    assert.ok(cells.length > 1);
    for (const cell of cells) assertCell(cell, before, stage);
  }
  assert.equal(await page.locator(".stages .chosen").getAttribute("data-id"), `${step.chosen.id}`);
  await assertShowsDraw(page, step);
}

function assertLoss(shown, before, stage) {
  if (stage.kept === before.kept) return assert.equal(shown, undefined);
  const left = new Set(stage.candidates.map(({ id }) => id));
  const lost = before.candidates.filter(({ id }) => !left.has(id));
  const mass = lost.reduce((sum, { probability }) => sum + probability, 0);
  const share = /^(top|min)_/.test(stage.name) ? ` (${percent(mass)})` : "";
  assert.equal(shown, `${whole(lost.length)} removed${share}`);
}

function assertCell({ id, shown, bar }, before, stage) {
  const probabilityIn = (view) => view.candidates.find((other) => other.id === id)?.probability;
  const probability = probabilityIn(stage);
  if (shown.startsWith("at most")) {
    assert.ok((probability ?? 0) <= Number.parseFloat(shown.slice(8)) / 100 + 0.00005);
  } else if (probability === undefined) {
    assert.equal(shown, probabilityIn(before) === undefined ? "removed earlier" : "removed");
  } else {
    assert.equal(shown, percent(probability));
    assert.ok(Math.abs(bar - probability) < 1e-5);
  }
}

async function assertShowsDraw(page, { draw }) {
  assert.equal(await page.locator(".draw b").textContent(), draw.toFixed(3));
  const [strip, chosen, needle] = await Promise.all(
    [".strip", ".strip .chosen", ".needle"].map((part) => page.locator(part).boundingBox()),
  );
  const tip = needle.x + needle.width / 2;
  assert.ok(Math.abs(tip - (strip.x + draw * strip.width)) < 1);
  assert.ok(tip > chosen.x - 1 && tip < chosen.x + chosen.width + 1);
}
