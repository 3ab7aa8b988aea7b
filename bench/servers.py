"""Starts logitbox and llama-server with the same settings, and sends both the same work."""

import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]

LOGITBOX = Path(os.environ.get("LOGITBOX_BINARY", "target/release/logitbox"))
GUESTS = Path("target/guests/wasm32-unknown-unknown/release")
CONTEXT = 4096
SLOTS = 4
# SmolLM2's end tokens, as llama.cpp counts them.
END_TOKENS = [0, 2, 4, 5]


@dataclass(frozen=True)
class Job:
    prompt: str | list[int]
    tokens: int
    endless: bool = True
    greedy: bool = False
    cache: bool = False
    schema: Json | None = None
    # For logitbox only.
    plugins: list[Json] = field(default_factory=list)
    draft: bool = True


@dataclass
class Run:
    """Times are the client's, in seconds."""

    sent: float
    arrivals: list[float] = field(default_factory=list)
    text: str = ""
    ids: list[int] = field(default_factory=list)
    tokens: int = 0
    last_event: Json = field(default_factory=dict)

    def first_token_ms(self) -> float:
        return (self.arrivals[0] - self.sent) * 1000

    def generating(self) -> float:
        return self.arrivals[-1] - self.arrivals[0]


def send(connection: http.client.HTTPConnection, path: str, body: str) -> http.client.HTTPResponse:
    connection.request("POST", path, body, {"content-type": "application/json"})
    response = connection.getresponse()
    if response.status != 200:
        raise RuntimeError(response.read().decode())
    return response


def pulled(model: str) -> Path:
    """Its GGUF file, fetched if need be."""
    return Path(subprocess.check_output([LOGITBOX, "pull", model], text=True).strip())


def check_peer(llama_server: Path) -> str:
    """Its vector instructions. A ratio to a build without any would mean nothing."""
    command: list[str | Path] = [llama_server, "--verbose", "--port", "0", "--model", os.devnull]
    log = subprocess.run(
        command, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout
    found = re.findall(r"\b(AVX2|AVX512\w*|AVX_VNNI|NEON) = 1", log)
    if not found:
        raise SystemExit(f"{llama_server} was built without vector instructions")
    return ", ".join(dict.fromkeys(found))


class Server(ABC):
    route: str
    text_field: str
    health = "/health"

    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.folder = tempfile.TemporaryDirectory()

    @abstractmethod
    def command(self) -> list[str | Path]: ...

    @abstractmethod
    def body(self, job: Job) -> Json: ...

    def __enter__(self) -> Self:
        log = Path(self.folder.name, "log")
        with log.open("w") as output:
            self.process = subprocess.Popen(self.command(), stdout=output, stderr=output)
        deadline = time.monotonic() + 300
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise RuntimeError(f"the server didn't start:\n{log.read_text()}")
            time.sleep(0.005)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self.folder.cleanup()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)

    def is_ready(self) -> bool:
        try:
            connection = self.connect()
            connection.request("GET", self.health)
            return connection.getresponse().status == 200
        except ConnectionError:
            return False

    def post(self, path: str, body: Json) -> bytes:
        return send(self.connect(), path, json.dumps(body)).read()

    def run(self, job: Job) -> Run:
        sampling = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}
        if job.greedy:
            sampling = {"temperature": 0, "top_k": 0, "top_p": 1, "min_p": 0}
        bias = {str(token): -1000 for token in END_TOKENS if job.endless}
        shared = {"prompt": job.prompt, "stream": True, "seed": 1, "logit_bias": bias}
        body = json.dumps(shared | sampling | self.body(job))
        connection = self.connect()
        connection.connect()
        run = Run(sent=time.perf_counter())
        response = send(connection, self.route, body)
        # Parsed afterwards, so that the client takes as little as it can from the server's cores.
        lines = [(time.perf_counter(), line) for line in response if line.startswith(b"data: ")]
        connection.close()
        for arrival, line in lines:
            run.last_event = json.loads(line.removeprefix(b"data: "))
            if "error" in run.last_event:
                raise RuntimeError(run.last_event["error"])
            run.text += run.last_event[self.text_field]
            if run.last_event["tokens"]:
                run.arrivals.append(arrival)
                run.ids += run.last_event["tokens"]
        totals = run.last_event
        run.tokens = totals.get("tokens_predicted") or totals["usage"]["generated_tokens"]
        if job.endless and run.tokens != job.tokens:
            raise RuntimeError(f"asked for {job.tokens} tokens, and got {run.tokens}")
        return run

    def memory_mb(self, kind: str) -> float:
        """`VmHWM` is the peak of the resident memory, and `VmRSS` its present size."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(kind)) / 1024


class Logitbox(Server):
    route = "/v1/generate"
    text_field = "text"
    binary = LOGITBOX

    def __init__(
        self, model: Path, threads: int | None, settings: str = "", context: int | None = CONTEXT
    ) -> None:
        super().__init__()
        window = "" if context is None else f"context = {context}"
        self.config = Path(self.folder.name, "config.toml")
        fixed_threads = "" if threads is None else f"threads = {threads}"
        self.config.write_text(
            f"[server]\nlisten = '127.0.0.1:{self.port}'\n{fixed_threads}\n"
            f"[[models]]\nname = 'bench'\nsource = '{model}'\n{window}\n"
            f"parallel = {SLOTS}\n{settings}\n"
            f"[plugins.rescale]\npath = '{GUESTS.resolve()}/rescale.wasm'\n"
            f"[plugins.rogue]\npath = '{GUESTS.resolve()}/rogue.wasm'\nstep_ms = 5000\n"
        )

    def command(self) -> list[str | Path]:
        return [self.binary, "serve", "--config", self.config]

    def body(self, job: Job) -> Json:
        constraint = [{"name": "json", "params": {"schema": job.schema}}] if job.schema else []
        plugins = constraint + job.plugins
        cuts = ["top_k", "top_p", "min_p", "temperature"]
        return {
            "max_tokens": job.tokens,
            "cache": job.cache,
            "draft": job.draft,
            "plugins": plugins,
            # llama-server's order.
            "order": ["logit_bias", *(plugin["name"] for plugin in plugins), *cuts],
        }


class LlamaServer(Server):
    route = "/completion"
    text_field = "content"

    def __init__(self, binary: Path, model: Path, threads: int) -> None:
        super().__init__()
        self.arguments: list[str | Path] = [binary, "--model", model, "--threads", str(threads)]

    def command(self) -> list[str | Path]:
        slots = ["--ctx-size", str(CONTEXT * SLOTS), "--parallel", str(SLOTS)]
        # Its second cache, in up to 8 GB of memory, has no counterpart here.
        listen = ["--host", "127.0.0.1", "--port", str(self.port), "--cache-ram", "0"]
        return [*self.arguments, *slots, *listen]

    def body(self, job: Job) -> Json:
        constraint = {"json_schema": job.schema} if job.schema else {}
        return {"n_predict": job.tokens, "cache_prompt": job.cache} | constraint
