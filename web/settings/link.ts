// A link is `#VIEW` or `#VIEW=SETTINGS`. Browsers don't send a fragment, so no log gets the prompt.

import { signal } from "@preact/signals";
import * as v from "valibot";
import { urlOf } from "../api/http.ts";
import { DEFAULTS } from "./defaults.ts";
import { same } from "./revert.ts";
import { SHAPES } from "./shape.ts";
import { settings, VIEWS, view } from "./store.ts";
import { undoable } from "./undo.ts";
import { visibleSettings } from "./visible.ts";

export const linkIsBroken = signal(false);

export function linkToSettings(): string {
  const bytes = new TextEncoder().encode(JSON.stringify(visibleSettings(view.value)));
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
    const state = settings[view.value];
    const open = () => {
      state.value = v.parse(SHAPES[view.value], linked);
    };
    if (same(state.value, DEFAULTS[view.value])) open();
    else undoable("opening the link", open);
  } catch {
    linkIsBroken.value = true;
  }
  // Otherwise a reload would undo the edits made since.
  history.replaceState(null, "", `#${view.value}`);
}
