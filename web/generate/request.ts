import type { ApiRequest } from "../api/types.ts";
import { chainFields, chainPlaces } from "../chain/chain.ts";
import { contextFields, contextPlaces } from "../forms/context.ts";
import { type Param, valuesOf } from "../forms/params.ts";
import { findPreset } from "../settings/presets.ts";
import type { GenerateSettings } from "../settings/shape.ts";

const DEFAULT_MAX_TOKENS = 256;
/** The most tokens that the server shows in one reply. */
const SHOWN_TOKENS = 500_000;
/** Room for `raw`, the six native stages and a few that the operator adds. */
const OTHER_STAGES = 10;
export const CANDIDATES = 20;

export const OPTIONS: Param[] = [
  { name: "max_tokens", kind: "integer", placeholder: String(DEFAULT_MAX_TOKENS), min: 0 },
  { name: "seed", kind: "integer", placeholder: "random", min: 0 },
  { name: "stop", kind: "lines", description: "Texts that end the output." },
];

export type Body = ApiRequest["body"] & { max_tokens?: number; plugins?: unknown[] };

export function generateBody({ context, chain, options }: GenerateSettings): Body {
  const fields = {
    ...chainFields(chain, !!findPreset(context.model)),
    ...valuesOf(OPTIONS, options),
  };
  // Left out, this would be 1 for /v1/inspect.
  return { ...contextFields(context), max_tokens: DEFAULT_MAX_TOKENS, ...fields };
}

export function generatePlaces(settings: GenerateSettings): string[] {
  return [...contextPlaces(settings.context), ...samplingPlaces(settings)];
}

export function samplingPlaces({ chain }: GenerateSettings): string[] {
  return [...chainPlaces(chain), ...OPTIONS.map(({ name }) => name)];
}

export function generateRequest(body: Body): ApiRequest {
  return { route: "v1/generate", body };
}

export function inspectRequest(body: Body, limit: number): ApiRequest {
  // The logprobs hold the chosen token's own probability, even where it is far down the list.
  return { route: "v1/inspect", body: { ...body, limit, logprobs: 0, rewinds: true, tree: true } };
}

/** How many candidates fit in a reply that the server holds whole: a search's, or one not streamed. */
export function candidatesThatFit({ max_tokens, plugins = [] }: Body): number {
  const views = (max_tokens || 1) * (OTHER_STAGES + plugins.length);
  return Math.max(1, Math.min(CANDIDATES, Math.floor(SHOWN_TOKENS / views)));
}
