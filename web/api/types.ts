// The parts of the replies that the page reads. docs/api.md and docs/inside.md describe them.

export interface ApiRequest {
  route: string;
  body: Record<string, unknown>;
}

/** A token of given logits has only its id. */
export interface Token {
  id: number;
  bytes?: number[];
}

export interface Candidate extends Token {
  logit: number;
  probability: number;
}

export interface StageView {
  name: string;
  kept: number;
  entropy: number;
  candidates: Candidate[];
}

export interface Step {
  stages: StageView[];
  draw: number;
  chosen: Token;
  forced: boolean;
}

export interface PluginEvent {
  plugin: string;
  pos: number;
  data: unknown;
}

export interface Totals {
  finish_reason: "end" | "length" | "stop" | "plugin";
  seed: number;
  usage: { generated_tokens: number };
  timings: { generate_ms: number };
}

export interface Piece extends Partial<Totals> {
  text: string;
  logprobs?: (Required<Token> & { logprob: number })[];
  steps?: Step[];
  events?: PluginEvent[];
}

export interface ScoredToken extends Token {
  pos: number;
  logprob: number;
  prob: number;
  vocab_rank: number;
  top: (Token & { prob: number })[];
}

export interface Score {
  tokens: ScoredToken[];
  total_logprob: number;
  mean_logprob: number;
}

export interface Plugin {
  name: string;
  description: string;
  params_schema: unknown;
}
