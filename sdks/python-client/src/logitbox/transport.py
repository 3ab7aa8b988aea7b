"""HTTP, and the server's three kinds of reply: JSON, events and numbers."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import urllib3

from .results import Floats


class LogitboxError(Exception):
    """The server's refusal. `status` is 200 for a failure in the middle of a stream."""

    def __init__(self, status: int, error: Mapping[str, str]) -> None:
        super().__init__(status, error)
        self.status = status
        self.code = error["code"]
        self.message = error["message"]
        self.plugin = error.get("plugin")
        self.param = error.get("param")

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class Transport:
    def __init__(self, url: str, key: str | None, timeout: float | None) -> None:
        self._url = url.rstrip("/")
        self._headers = {"Content-Type": "application/json"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._pool = urllib3.PoolManager(retries=False, timeout=timeout, maxsize=16)

    def close(self) -> None:
        self._pool.clear()

    def json(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """A GET where there is no body."""
        return self._send(path, body, "application/json").json()

    def floats(self, path: str, body: Mapping[str, Any]) -> Floats:
        response = self._send(path, body, "application/octet-stream")
        shape = [int(size) for size in response.headers["Logitbox-Shape"].split(",")]
        # The copy can be written to.
        return np.frombuffer(response.data, "<f4").astype(np.float32).reshape(shape)

    def events(self, path: str, body: Mapping[str, Any]) -> Iterator[Any]:
        # Closing the connection is what cancels a stream that is left early.
        with self._send(path, body, "text/event-stream") as response:
            for line in response:
                if line.startswith(b"data: "):
                    event = json.loads(line.removeprefix(b"data: "))
                    if "error" in event:
                        raise LogitboxError(response.status, event["error"])
                    yield event

    def _send(
        self, path: str, body: Mapping[str, Any] | None, accept: str
    ) -> urllib3.BaseHTTPResponse:
        if body and body.get("logit_bias"):
            # `json` takes no NumPy integer as a key.
            body = {**body, "logit_bias": {str(id): x for id, x in body["logit_bias"].items()}}
        response = self._pool.urlopen(
            "GET" if body is None else "POST",
            self._url + path,
            body=None if body is None else json.dumps(body, default=_plain, allow_nan=False),
            headers=self._headers | {"Accept": accept},
            preload_content=accept != "text/event-stream",
            redirect=False,
        )
        if response.status == 200:
            return response
        try:
            error = LogitboxError(response.status, response.json()["error"])
        except (ValueError, KeyError, TypeError):
            message = f"{self._url} answered {response.status}: {response.data[:200]!r}"
            error = LogitboxError(response.status, {"code": "not_logitbox", "message": message})
        raise error


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"a {type(value).__name__} can't be sent as JSON")
