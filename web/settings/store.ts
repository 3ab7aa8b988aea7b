import { type Signal, signal } from "@preact/signals";
import { stored } from "../storage.ts";
import { DEFAULT_GENERATE, DEFAULT_PLAYGROUND, DEFAULT_SCORE } from "./defaults.ts";
import { GenerateSettings, PlaygroundSettings, ScoreSettings } from "./shape.ts";

export const settings = {
  generate: stored("sessionStorage", "generate", GenerateSettings, DEFAULT_GENERATE),
  score: stored("sessionStorage", "score", ScoreSettings, DEFAULT_SCORE),
  playground: stored("sessionStorage", "playground", PlaygroundSettings, DEFAULT_PLAYGROUND),
};

export type View = keyof typeof settings;
export const VIEWS = Object.keys(settings) as View[];
export const view = signal<View>("generate");

export function change<T>(state: Signal<T>, changes: Partial<T>): void {
  state.value = { ...state.value, ...changes };
}
