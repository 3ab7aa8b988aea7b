// Writes the page's four files into the folder that it is given. scripts/build-page runs it.

import { copyFile, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";

const sources = import.meta.dirname;
const outdir = process.argv[2];

const { metafile } = await build({
  entryPoints: ["main.tsx", "styles/page.css"].map((file) => ({
    in: join(sources, file),
    out: "page",
  })),
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome123", "firefox120", "safari17.5"],
  lineLimit: 500,
  metafile: true,
  logLevel: "warning",
});

/** @param {string} folder A bundled package, whose licence asks to travel with its code. */
async function notice(folder) {
  const file = (await readdir(folder)).find((name) => /^licen[cs]e/i.test(name));
  if (!file) throw new Error(`${folder} has no licence file`);
  const licence = await readFile(join(folder, file), "utf8");
  return `/*! ${folder.split("node_modules/").at(-1)}\n\n${licence.trim()}\n*/\n`;
}

const packages = Object.keys(metafile.inputs).flatMap(
  (input) => input.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? [],
);
const notices = await Promise.all([...new Set(packages)].sort().map(notice));
await writeFile(join(outdir, "page.js"), notices.join(""), { flag: "a" });

for (const file of ["index.html", "icon.svg"]) {
  await copyFile(join(sources, file), join(outdir, file));
}
