import { effect } from "@preact/signals";
import * as v from "valibot";
import { stored } from "../storage.ts";
import { IconButton } from "./Icon.tsx";

const theme = stored("localStorage", "theme", v.picklist(["system", "light", "dark"]), "system");

effect(() => {
  document.documentElement.dataset.theme = theme.value;
});

/** The first press leaves the system's theme, and the next returns to it. */
function toggle(): void {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  theme.value = theme.value === other ? "system" : other;
}

export function ThemeButton() {
  return <IconButton icon="theme" label="Switch between light and dark" onClick={toggle} />;
}
