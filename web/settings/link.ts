// A link is `#VIEW` or `#VIEW=SETTINGS`. Browsers don't send a fragment, so no log gets the prompt.

import { signal } from "@preact/signals";
import * as v from "valibot";
import { urlOf } from "../api/http.ts";
import { GenerateSettings, PlaygroundSettings, ScoreSettings } from "./shape.ts";
import { settings, VIEWS, view } from "./store.ts";

const SHAPES = { generate: GenerateSettings, score: ScoreSettings, playground: PlaygroundSettings };

export const linkIsBroken = signal(false);

export function linkToSettings(): string {
  const bytes = new TextEncoder().encode(JSON.stringify(settings[view.value].value));
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return `${urlOf("")}#${view.value}=${base64.replaceAll("=", "")}`;
}

export function followLocation(): void {
  readLocation();
  addEventListener("hashchange", readLocation);
}

function readLocation(): void {
  const [name, base64] = location.hash.slice(1).split("=");
  view.value = VIEWS.find((known) => known === name) ?? "generate";
  linkIsBroken.value = false;
  if (!base64) return;
  try {
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    const linked = JSON.parse(new TextDecoder().decode(bytes));
    settings[view.value].value = v.parse(SHAPES[view.value], linked);
  } catch {
    linkIsBroken.value = true;
  }
  // Otherwise a reload would undo the edits made since.
  history.replaceState(null, "", `#${view.value}`);
}
