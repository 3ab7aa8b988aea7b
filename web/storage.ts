import { effect, type Signal, signal } from "@preact/signals";
import * as v from "valibot";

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
  return state;
}
