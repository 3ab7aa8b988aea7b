// Reading the Generate view's results, and making the model write a given text.

import { addStage, button } from "./actions.mjs";
import { api } from "./browser.mjs";

export const takenTokens = (page) => page.locator("[role=listbox] .taken");
export const branchButtons = (page) => page.getByRole("button", { name: /^Branch with/ });

export const hasFocus = (locator) =>
  locator.evaluate((element) => element === document.activeElement);

export async function idsOf(text) {
  return (await api("tokenize", { prompt: text, add_special: false })).tokens;
}

/** Adds a stage that allows only this text, and then an end token. */
export async function script(page, text) {
  const ids = await idsOf(text);
  await addStage(page, "scripted", { steps: JSON.stringify(ids.map((id) => [id])) });
  return ids;
}

/** The ids of the table's rows: all of them, and those that can be branched to. */
export async function candidateIds(page) {
  const more = button(page, "Show more candidates");
  if (await more.count()) await more.click();
  return page.locator(".stages tbody tr").evaluateAll((rows) => {
    const idOf = (row) => Number(row.dataset.id);
    const offered = rows.filter((row) => row.querySelector("button"));
    return { all: rows.map(idOf), offered: offered.map(idOf) };
  });
}

/** Keeps the requests that `isHeld` picks from the server. `reached` says when one waits. */
export async function holdBack(page, route, isHeld = () => true) {
  let release;
  let notice;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  const reached = new Promise((resolve) => {
    notice = resolve;
  });
  await page.route(`**/v1/${route}`, async (held) => {
    if (isHeld(held.request().postDataJSON())) {
      notice();
      await released;
    }
    await held.continue();
  });
  return { reached, release };
}
