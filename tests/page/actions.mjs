// What a user does on the page, and reads from it.

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const field = (scope, name) => scope.getByRole("textbox", { name, exact: true });
export const region = (page, name) => page.getByRole("region", { name, exact: true });
export const stageCard = (page, name) => page.getByRole("listitem", { name, exact: true });
export const tokens = (page) => page.locator("[role=listbox] [role=option]:not(.taken)");
export const outputText = async (page) => (await tokens(page).allTextContents()).join("");

/** The chain that the Generate view begins with. */
export const SAMPLING = { temperature: 0.8, top_k: 40, top_p: 0.9 };
export const FRANCE = "The capital of France is";

export async function fill(scope, values) {
  for (const [name, value] of Object.entries(values)) await field(scope, name).fill(String(value));
}

export async function enterKey(page, key) {
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
}

export async function setPrompt(page, prompt, values = {}) {
  await page.getByRole("radio", { name: "Raw prompt" }).check();
  await fill(page, { Prompt: prompt, ...values });
}

export async function addStage(page, name, values = {}) {
  await button(page, "Add a stage").click();
  await page
    .getByRole("dialog")
    .getByRole("button", { name: new RegExp(`^${name} `) })
    .click();
  await fill(stageCard(page, name), values);
}

/** Starts a run by `action`, waits for its end, and returns the body that the page sent. */
export async function run(page, action = () => button(page, "Generate").click()) {
  const [response] = await Promise.all([
    page.waitForResponse((reply) => reply.ok() && reply.request().method() === "POST"),
    action(),
  ]);
  await page.locator("[aria-label=Output][aria-busy=false]").waitFor();
  return response.request().postDataJSON();
}

export async function copy(page, subject, format) {
  await button(page, `Copy ${subject} as ${format}`).click();
  await page.getByRole("dialog", { name: `Copied as ${format}` }).waitFor();
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  return page.evaluate(() => navigator.clipboard.readText());
}

/** Waits for a field to be marked, and returns the error that it points to. */
export async function errorOf(control) {
  await control.and(control.page().locator("[aria-invalid=true]")).waitFor();
  return control.evaluate((element) => {
    const notes = element.getAttribute("aria-describedby").split(" ");
    return notes.map((id) => document.getElementById(id)).find((note) => note?.role === "alert")
      .textContent;
  });
}

/** The text of each field that a locator finds. */
export const valuesIn = (fields) => fields.evaluateAll((all) => all.map(({ value }) => value));

export const stageNames = (page) =>
  region(page, "Sampling chain").getByRole("heading", { level: 3 }).allTextContents();

/** Keeps the route's requests waiting, until the function that it returns is called. */
export async function holdBack(page, route) {
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  await page.route(`**/v1/${route}`, (request) => released.then(() => request.fallback()));
  return release;
}
