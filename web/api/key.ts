import { signal } from "@preact/signals";
import * as v from "valibot";
import { stored } from "../storage.ts";

/** Kept apart from the settings, so that no link or command can hold it. It ends with the tab. */
export const key = stored("sessionStorage", "key", v.string(), "");

/** Whether the server has answered 401 to the present key, or to the lack of one. */
export const keyIsWanted = signal(false);
