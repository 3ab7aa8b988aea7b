import { batch, signal } from "@preact/signals";
import { stream } from "../api/http.ts";
import { Problem } from "../api/problem.ts";
import type { Piece, PluginEvent, Step, Token, Totals } from "../api/types.ts";
import type { Context } from "../settings/shape.ts";
import { type Body, generateRequest, inspectRequest } from "./request.ts";

/** For a key that gets no logprobs, a piece of text with no token or probability. */
export interface OutputToken {
  /** The characters that end in this token. */
  text: string;
  token?: Token;
  probability?: number;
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
  /** Why the tokens have no steps. */
  readonly barred = signal<Problem>();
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

  /** Asks for less each time that the key turns out to be barred from it. */
  async #read(): Promise<Totals> {
    const requests = [
      inspectRequest(this.body),
      generateRequest({ ...this.body, logprobs: 0 }),
      generateRequest(this.body),
    ];
    for (const request of requests) {
      try {
        for await (const piece of stream(request, this.#abort.signal)) {
          // However fast the pieces come, the page changes once a frame.
          if (this.#pending.push(piece) === 1) requestAnimationFrame(() => this.#flush());
          if (piece.finish_reason) return piece as Totals;
        }
      } catch (error) {
        if (!(error instanceof Problem && error.barsInside)) throw error;
        this.barred.value ??= error;
      }
    }
    throw this.barred.value;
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

  #tokensOf({ text, logprobs, steps }: Piece): OutputToken[] {
    if (!logprobs) return text ? [{ text }] : [];
    return logprobs.map((token, index) => ({
      text: this.#decoder.decode(Uint8Array.from(token.bytes), { stream: true }),
      token,
      probability: Math.exp(token.logprob),
      step: steps?.[index],
    }));
  }
}
