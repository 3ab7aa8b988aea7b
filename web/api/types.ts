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
  /** All that was taken back since the previous kept token, oldest first. */
  taken_back?: Rewind[];
}

export interface Rewind {
  by: string;
  /** Of its first token, from 1. */
  pos: number;
  count: number;
  /** Fewer than `count` where the operator's policy hides the last tokens. */
  steps: Step[];
}

export interface SearchNode extends Required<Token> {
  /** The index of an earlier node. */
  parent: number | null;
  logprob: number;
  kept: boolean;
}

export interface PluginEvent {
  plugin: string;
  pos: number;
  data: unknown;
}

export interface Totals {
  finish_reason: "end" | "length" | "stop" | "plugin";
  seed: number;
  usage: { generated_tokens: number; rewound_tokens?: number };
  timings: { generate_ms: number };
  tree?: SearchNode[];
}

export interface Piece extends Partial<Totals> {
  text: string;
  reasoning?: string;
  answer?: string;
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

export interface ModelEntry {
  id: string;
  preset_of: string | null;
  meta?: { n_layer?: number | null } | null;
}

export interface Model {
  name: string;
  /** The model that this is a preset of. */
  presetOf?: string;
  /** Unknown for a model whose file can't be read. */
  layers?: number;
}

export interface Plugin {
  name: string;
  description: string;
  params_schema: unknown;
}
