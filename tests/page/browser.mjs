// Headless Chromium, on the servers that the end-to-end tests start.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

export function required(variable) {
  assert.ok(process.env[variable], `set ${variable}`);
  return process.env[variable];
}

export const OPEN = required("LOGITBOX_URL");
export const GUARDED = required("GUARDED_URL");

function findChromium() {
  const folders = process.env.PATH.split(delimiter);
  // The shell has the same engine, and builds no browser window around each page.
  const names = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"];
  const paths = names.flatMap((name) => folders.map((folder) => join(folder, name)));
  return paths.find(existsSync) ?? assert.fail("install Chromium, or set CHROMIUM to its path");
}

let browser;
before(async () => {
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? findChromium() });
});
after(() => browser?.close());

/** A test on a fresh page. It also fails on an exception, an alert, or a breach of the policy. */
export function pageTest(name, body, { url = OPEN, ...options } = {}) {
  test(name, async () => {
    const permissions = ["clipboard-read", "clipboard-write"];
    const context = await browser.newContext({ permissions, ...options });
    context.setDefaultTimeout(90_000);
    const faults = [];
    context.on("weberror", (error) => faults.push(error.error().stack));
    context.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
    context.on("console", (message) => {
      if (/Content.Security.Policy/.test(message.text())) faults.push(message.text());
    });
    try {
      const page = await context.newPage();
      const response = await page.goto(url);
      assert.match(response.headers()["content-security-policy"], /default-src 'none'/);
      await page.locator("main form").waitFor();
      await body(page);
      assert.deepEqual(faults, []);
    } finally {
      await context.close();
    }
  });
}

/** The server's own answer, to compare the page with. */
export async function api(route, body) {
  const response = await fetch(`${OPEN}/v1/${route}`, {
    method: "POST",
    body: JSON.stringify(body),
  });
  const reply = await response.json();
  assert.ok(response.ok, JSON.stringify(reply));
  return reply;
}
