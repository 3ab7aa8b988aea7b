import { batch, signal } from "@preact/signals";
import { stream } from "../api/http.ts";
import { Problem } from "../api/problem.ts";
import type { ApiRequest, Piece, PluginEvent, Step, Token, Totals } from "../api/types.ts";
import type { Context } from "../settings/shape.ts";
import { type Body, generateRequest, inspectRequest } from "./request.ts";

export interface OutputToken {
  /** The characters that end in this token. */
  text: string;
  token: Token;
  probability: number;
  step?: Step;
}

export interface Fork {
  parent: Run;
  /** The index of the first token that differs. */
  index: number;
  token: Token;
}

export type Ending = Totals | Problem | "stopped";

/** One generation, as it streams in. */
export class Run {
  readonly tokens = signal<OutputToken[]>([]);
  readonly events = signal<PluginEvent[]>([]);
  readonly ending = signal<Ending>();
  /** Whether the key may not look inside, so that the tokens have no steps. */
  readonly isBarred = signal(false);
  readonly selected = signal(0);
  /** The reply's text, which has no end token or stop string. */
  text = "";

  readonly #abort = new AbortController();
  readonly #decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  #pending: Piece[] = [];
  #received = 0;

  constructor(
    readonly number: number,
    readonly context: Context,
    readonly body: Body,
    readonly fork?: Fork,
  ) {
    if (!fork) return;
    // The server replays these as forced. The parent's steps show how they were really drawn.
    this.tokens.value = fork.parent.tokens.value.slice(0, fork.index);
    this.selected.value = fork.index;
  }

  get hasOwnTokens(): boolean {
    return this.tokens.value.length > (this.fork?.index ?? 0);
  }

  stop(): void {
    this.#abort.abort();
  }

  async start(): Promise<Ending> {
    const ending = await this.#read().catch((error) =>
      this.#abort.signal.aborted ? ("stopped" as const) : Problem.from(error),
    );
    batch(() => {
      this.#flush();
      this.ending.value = ending;
    });
    return ending;
  }

  async #read(): Promise<Totals> {
    try {
      return await this.#stream(inspectRequest(this.body));
    } catch (error) {
      if (!(error instanceof Problem && error.barsInside)) throw error;
      this.isBarred.value = true;
      // Such a key still gets the logprobs of what it generates.
      return this.#stream(generateRequest({ ...this.body, logprobs: 0 }));
    }
  }

  #stream(request: ApiRequest): Promise<Totals> {
    return stream(request, this.#abort.signal, (piece) => {
      // However fast the pieces come, the page changes once a frame.
      if (this.#pending.push(piece) === 1) requestAnimationFrame(() => this.#flush());
    });
  }

  #flush(): void {
    const pieces = this.#pending.splice(0);
    const arrived = pieces.flatMap((piece) => this.#tokensOf(piece));
    const own = arrived.slice(this.tokens.value.length - this.#received);
    const events = pieces.flatMap((piece) => piece.events ?? []);
    this.#received += arrived.length;
    this.text += pieces.map((piece) => piece.text).join("");
    batch(() => {
      if (own.length) this.tokens.value = [...this.tokens.value, ...own];
      if (events.length) this.events.value = [...this.events.value, ...events];
    });
  }

  #tokensOf({ logprobs = [], steps }: Piece): OutputToken[] {
    return logprobs.map((token, index) => ({
      text: this.#decoder.decode(Uint8Array.from(token.bytes), { stream: true }),
      token,
      probability: Math.exp(token.logprob),
      step: steps?.[index],
    }));
  }
}
