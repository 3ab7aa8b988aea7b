"""What another server's wire format adds to a streamed generation."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from .method import Setup
from .report import Row, at_most
from .servers import END_TOKENS, Json, Server, send

# Few, so that a request's fixed costs weigh more than they would in use.
TOKENS = 16
PROMPT = "Tell me a story."
SAMPLING: Json = {
    "temperature": 0,
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
    "logit_bias": {str(token): -1000 for token in END_TOKENS},
    "max_tokens": TOKENS,
}
TEXT: Json = {"prompt": PROMPT}
CHAT: Json = {"messages": [{"role": "user", "content": PROMPT}]}
ROUTES: dict[str, tuple[Json, Json]] = {
    "/v1/chat/completions": (CHAT, SAMPLING),
    "/v1/completions": (TEXT, SAMPLING),
    "/api/generate": (CHAT, {"prompt": PROMPT, "options": SAMPLING}),
    "/api/chat": (CHAT, {"options": SAMPLING}),
    "/completion": (TEXT, SAMPLING),
    "/api/extra/generate/stream": (TEXT, SAMPLING),
}


def streamed_ms(server: Server, route: str, request: Json) -> float:
    connection, body = server.connect(), json.dumps(request | {"stream": True})
    connection.connect()
    began = time.perf_counter()
    lines = [line for line in send(connection, route, body) if b"{" in line]
    elapsed = time.perf_counter() - began
    connection.close()
    if len(lines) < TOKENS:
        raise RuntimeError(f"{route} sent {len(lines)} events for {TOKENS} tokens")
    return elapsed * 1000


def dialects(setup: Setup) -> Iterator[Row]:
    """The machine's noise is many times the target, so it takes many pairs, close together."""
    many = replace(setup, rounds=40 * setup.rounds, pause=0)
    with setup.ours() as ours:
        for route, (context, options) in ROUTES.items():
            dialect = partial(streamed_ms, ours, route, context | options)
            native = partial(streamed_ms, ours, "/v1/generate", context | SAMPLING)
            pairs = many.interleave(dialect, native)
            yield Row(f"`{route}` (ms)", *pairs, "`/v1/generate`", at_most(1.02))
