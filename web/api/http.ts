import { createParser } from "eventsource-parser";
import { key, keyIsWanted } from "./key.ts";
import { Problem } from "./problem.ts";
import type { ApiRequest, Piece, Totals } from "./types.ts";

/** Relative to the page, so that a proxy may add a prefix. */
export function urlOf(route: string): string {
  return new URL(route, location.origin + location.pathname).href;
}

export async function get<Reply>(route: string): Promise<Reply> {
  return jsonOf(await send(route, {}));
}

export async function post<Reply>(
  { route, body }: ApiRequest,
  signal?: AbortSignal,
): Promise<Reply> {
  return jsonOf(await send(route, { method: "POST", body: JSON.stringify(body), signal }));
}

export async function stream(
  { route, body }: ApiRequest,
  signal: AbortSignal,
  onPiece: (piece: Piece) => void,
): Promise<Totals> {
  const json = JSON.stringify({ ...body, stream: true });
  const response = await send(route, { method: "POST", body: json, signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  const events: string[] = [];
  const parser = createParser({ onEvent: ({ data }) => events.push(data) });
  for (;;) {
    const chunk = await reader?.read().catch(() => undefined);
    if (!chunk || chunk.done) throw new Problem("The connection closed before the text ended.");
    parser.feed(chunk.value);
    for (const event of events.splice(0)) {
      const piece = JSON.parse(event);
      if (piece.error) throw new Problem(piece.error.message, piece.error);
      onPiece(piece);
      if (piece.finish_reason) return piece;
    }
  }
}

async function send(route: string, init: RequestInit): Promise<Response> {
  const headers: Record<string, string> = { "Content-Type": "application/json" };
  const sentKey = key.peek();
  if (sentKey) headers.Authorization = `Bearer ${sentKey}`;
  const response = await fetch(urlOf(route), { ...init, headers }).catch(() => {
    throw new Problem("The server can't be reached. Is it still running?");
  });
  if (response.ok) return response;
  // A late answer to an earlier key says nothing of the present one.
  if (response.status === 401 && sentKey === key.peek()) keyIsWanted.value = true;
  // A proxy's error page is not JSON.
  const error = (await response.json().catch(() => undefined))?.error;
  // `/v1/models` has OpenAI's code for this.
  const code = response.status === 401 ? "unauthorized" : error?.code;
  throw new Problem(error?.message ?? explainStatus(response.status), { ...error, code });
}

function explainStatus(status: number): string {
  if (![502, 503, 504].includes(status)) return `The server answered ${status}.`;
  return `The server can't be reached: a proxy in front of it answered ${status}.`;
}

function jsonOf<Reply>(response: Response): Promise<Reply> {
  return response.json().catch(() => {
    throw new Problem("The server's reply was cut short, or wasn't JSON.");
  });
}
