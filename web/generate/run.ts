import { batch, computed, signal } from "@preact/signals";
import { stream } from "../api/http.ts";
import { Problem } from "../api/problem.ts";
import type { ApiRequest, Piece, PluginEvent, Token, Totals } from "../api/types.ts";
import type { GenerateSettings } from "../settings/shape.ts";
import { Cursor } from "./cursor.ts";
import { Reply } from "./reply.ts";
import {
  type Body,
  CANDIDATES,
  candidatesThatFit,
  generateRequest,
  inspectRequest,
} from "./request.ts";
import { takenBack, textDecoder, type Written } from "./written.ts";

export interface Fork {
  parent: Run;
  /** That of the first token that differs. */
  position: number;
  token: Token;
}

export type Ending = Totals | Problem | "stopped";

/** One generation, as it streams in. */
export class Run {
  readonly tokens = signal<Written[]>([]);
  readonly events = signal<PluginEvent[]>([]);
  readonly ending = signal<Ending>();
  /** Whether the key may not look inside, so that the tokens have no steps. */
  readonly isBarred = signal(false);
  /** Whether there is anything to show that a parent doesn't have. */
  readonly hasOwnTokens = signal(false);
  readonly reply = new Reply();
  /** The index in `tokens` of the answer's first: 0 without reasoning. */
  readonly answerStart = computed(() => this.#startOf(this.reply.reasoningLength.value));
  readonly cursor = new Cursor(this.answerStart, () => this.#firstOfInterest());

  readonly #abort = new AbortController();
  readonly #decode = textDecoder();
  /** For each position, the tokens that were taken back there, and then the one that was kept. */
  readonly #positions: Written[][] = [];
  #pending: Piece[] = [];

  constructor(
    readonly number: number,
    readonly settings: GenerateSettings,
    readonly body: Body,
    readonly fork?: Fork,
  ) {}

  /** Set once the run has ended as it should. */
  get totals(): Totals | undefined {
    const ending = this.ending.value;
    return ending instanceof Problem || ending === "stopped" ? undefined : ending;
  }

  stop(): void {
    this.#abort.abort();
  }

  async start(): Promise<Ending> {
    const ending = await this.#read(CANDIDATES).catch((error) =>
      this.#abort.signal.aborted ? ("stopped" as const) : Problem.from(error),
    );
    batch(() => {
      this.#flush();
      this.ending.value = ending;
    });
    return ending;
  }

  async #read(candidates: number): Promise<Totals> {
    try {
      return await this.#stream(inspectRequest(this.body, candidates));
    } catch (error) {
      if (!(error instanceof Problem) || this.#pending.length || this.#positions.length)
        throw error;
      const fewer = candidatesThatFit(this.body);
      if (error.details.code === "too_large" && fewer < candidates) return this.#read(fewer);
      if (!error.barsInside) throw error;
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
    const known = this.#positions.length;
    const events = pieces.flatMap((piece) => piece.events ?? []);
    batch(() => {
      for (const piece of pieces) this.#add(piece);
      const arrived = this.#positions.slice(known).flat();
      if (arrived.length) this.tokens.value = [...this.tokens.value, ...arrived];
      if (events.length) this.events.value = [...this.events.value, ...events];
      this.hasOwnTokens.value = this.#positions.length > (this.fork?.position ?? 0);
    });
  }

  #add(piece: Piece): void {
    const before = this.#positions.length;
    const kept = (piece.logprobs ?? []).map((token, offset): Written => {
      const [position, step] = [before + offset, piece.steps?.[offset]];
      const isGiven = position === this.fork?.position && token.id === this.fork.token.id;
      const text = this.#decode(token);
      return { position, text, token, probability: Math.exp(token.logprob), step, isGiven };
    });
    for (const token of kept) {
      this.#positions.push(
        this.#inherited(token) ?? [...takenBack(token.step?.taken_back ?? []), token],
      );
    }
    this.reply.add(
      piece,
      kept.map(({ text }) => text),
      before,
    );
  }

  /** The server replays a parent's tokens as forced. Its steps show how they were really drawn. */
  #inherited({ position, token }: Written): Written[] | undefined {
    if (!this.fork || position >= this.fork.position) return undefined;
    const theirs = this.fork.parent.#positions;
    // A plugin that goes back from the new token can also change those before it.
    const isSame =
      theirs[position - 1] === this.#positions[position - 1] &&
      theirs[position].at(-1)?.token?.id === token?.id;
    return isSame ? theirs[position] : undefined;
  }

  #startOf(position: number): number {
    return position === Infinity ? Infinity : this.#positions.slice(0, position).flat().length;
  }

  /** The kept token where a branch forks, or else where the answer begins. */
  #firstOfInterest(): number {
    const reasoning = this.reply.reasoningLength.value;
    const wanted = this.fork?.position ?? (reasoning === Infinity ? 0 : reasoning);
    const isIt = ({ position, takenBy }: Written) => position === wanted && !takenBy;
    return Math.max(0, this.tokens.value.findIndex(isIt));
  }
}
