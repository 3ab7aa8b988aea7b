import { effect, type Signal, signal } from "@preact/signals";
import * as v from "valibot";

const tabResets: (() => void)[] = [];

/** Puts all that is stored for this tab back to its initial value. */
export function resetTabStorage(): void {
  for (const reset of tabResets) reset();
}

/** A signal that outlives a reload, where the browser allows storage. */
export function stored<T>(
  area: "localStorage" | "sessionStorage",
  name: string,
  schema: v.GenericSchema<T>,
  initial: T,
): Signal<T> {
  const entry = `logitbox.${name}`;
  const state = signal(initial);
  try {
    state.value = v.parse(schema, JSON.parse(window[area].getItem(entry) ?? ""));
  } catch {
    // Absent, blocked, or written by another version: the initial value stands.
  }
  effect(() => {
    const json = JSON.stringify(state.value);
    try {
      window[area].setItem(entry, json);
    } catch {
      // Blocked or full: the value lasts until the next reload.
    }
  });
  if (area === "sessionStorage") {
    tabResets.push(() => {
      state.value = initial;
    });
  }
  return state;
}
