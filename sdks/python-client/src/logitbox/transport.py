"""HTTP, and the server's three kinds of reply: JSON, events and numbers."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from select import select
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from .results import Floats

# Models and embeddings are on OpenAI's routes, and reranking is on llama-server's, whose errors
# have only a status for a code, and a type.
NATIVE_CODES: Mapping[object, str] = {
    "context_length_exceeded": "context_overflow",
    "exceed_context_size_error": "context_overflow",
    "invalid_api_key": "unauthorized",
    "model_not_found": "unknown_model",
    400: "invalid_request",
    401: "unauthorized",
    404: "unknown_model",
    408: "timed_out",
    413: "too_large",
    429: "busy",
    500: "internal",
    503: "model_unavailable",
}


class LogitboxError(Exception):
    """The server's refusal. `status` is 200 for a failure in the middle of a stream."""

    def __init__(self, status: int, error: Mapping[str, str]) -> None:
        super().__init__(status, error)
        self.status = status
        code = NATIVE_CODES.get(error.get("type")) or NATIVE_CODES.get(error["code"])
        self.code = code or str(error["code"])
        self.message = error["message"]
        self.plugin = error.get("plugin")
        self.param = error.get("param")

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class Transport:
    """The standard library's client, because a larger one adds a tenth to a small model's token."""

    def __init__(self, url: str, key: str | None, timeout: float | None) -> None:
        self._url = urlsplit(url.rstrip("/"))
        if self._url.scheme not in ("http", "https"):
            raise ValueError(f"{url!r} must begin with http:// or https://")
        self._timeout = timeout
        self._headers = {"Content-Type": "application/json"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._idle: list[HTTPConnection] = []

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def json(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """A GET where there is no body."""
        with self._exchange(path, body, "application/json") as response:
            return json.load(response)

    def floats(self, path: str, body: Mapping[str, Any]) -> Floats:
        with self._exchange(path, body, "application/octet-stream") as response:
            shape = [int(size) for size in response.headers["Logitbox-Shape"].split(",")]
            # The copy can be written to.
            return np.frombuffer(response.read(), "<f4").astype(np.float32).reshape(shape)

    def events(self, path: str, body: Mapping[str, Any]) -> Iterator[Any]:
        with self._exchange(path, body, "text/event-stream") as response:
            event = {}
            for line in response:
                if line.startswith(b"data: "):
                    event = json.loads(line.removeprefix(b"data: "))
                    if "error" in event:
                        raise LogitboxError(response.status, event["error"])
                    yield event
            if "finish_reason" not in event:
                raise ConnectionError("the stream ended before the generation did")

    @contextmanager
    def _exchange(
        self, path: str, body: Mapping[str, Any] | None, accept: str
    ) -> Iterator[HTTPResponse]:
        method, target = "GET" if body is None else "POST", self._url.path + path
        connection = self._connection()
        try:
            connection.request(method, target, _encoded(body), self._headers | {"Accept": accept})
            response = connection.getresponse()
            if response.status != 200:
                raise _refusal(response.status, response.read())
            yield response
        except BaseException:
            # This is also what cancels a stream that is left early.
            connection.close()
            raise
        self._idle.append(connection)

    def _connection(self) -> HTTPConnection:
        with suppress(IndexError):
            connection = self._idle.pop()
            # An idle socket is readable only if the server has closed it. It then reconnects.
            if connection.sock and select([connection.sock], [], [], 0)[0]:
                connection.close()
            return connection
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        return kind(self._url.netloc, timeout=self._timeout)


def _refusal(status: int, body: bytes) -> LogitboxError:
    try:
        return LogitboxError(status, json.loads(body)["error"])
    except (ValueError, KeyError, TypeError, AttributeError):
        message = f"the server answered {status}: {body[:200]!r}"
        return LogitboxError(status, {"code": "not_logitbox", "message": message})


def _encoded(body: Mapping[str, Any] | None) -> bytes | None:
    if body is None:
        return None
    if body.get("logit_bias"):
        # `json` takes no NumPy integer as a key.
        body = {**body, "logit_bias": {str(id): bias for id, bias in body["logit_bias"].items()}}
    return json.dumps(body, default=_plain, allow_nan=False).encode()


def to_json(value: object) -> str:
    """For a model to read, so no letter becomes an escape."""
    return json.dumps(value, default=_plain, ensure_ascii=False)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"a {type(value).__name__} can't be sent as JSON")
