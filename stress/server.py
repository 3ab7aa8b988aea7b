"""A server to put under stress, and what the system says of its process."""

import json
import socket
from hashlib import sha256
from pathlib import Path

from bench.servers import GUESTS, Json, Logitbox, pulled

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Each is its own name.
KEYS = ["stress", "second", "third"]


class Target(Logitbox):
    def __init__(self, settings: str, memory_cap_mb: int | None = None) -> None:
        self.model = pulled(MODEL)
        super().__init__(self.model, threads=1)
        self.memory_cap_mb = memory_cap_mb
        self.configure(settings)

    def configure(self, settings: str) -> None:
        """`settings` continue the default model's table."""
        draft = self.config.with_suffix(".new")
        keys = (
            f"[[keys]]\nname = '{key}'\nsha256 = '{sha256(key.encode()).hexdigest()}'\n"
            for key in KEYS
        )
        draft.write_text(
            f"[server]\nlisten = '127.0.0.1:{self.port}'\nthreads = 1\n"
            f"[plugins.rogue]\npath = '{GUESTS.resolve()}/rogue.wasm'\nstep_ms = 100\n"
            f"[plugins.prober]\npath = '{GUESTS.resolve()}/prober.wasm'\n"
            "powers = ['companions', 'steering']\ncompanion_models = []\n"
            f"[plugins.rogue-search]\npath = '{GUESTS.resolve()}/rogue_search.wasm'\n"
            "powers = ['search']\nstep_ms = 100\nbranches = 8\nsearch_passes = 8\n"
            "search_tokens = 32\n"
            f"{''.join(keys)}"
            f"[[models]]\nname = 'main'\nsource = '{self.model}'\npreload = true\n"
            + settings.replace("MODEL", str(self.model))
        )
        draft.replace(self.config)

    def command(self) -> list[str | Path]:
        # On writable memory. One on address space would count what wasmtime only reserves.
        cap = f"ulimit -d {self.memory_cap_mb * 1024}; " if self.memory_cap_mb else ""
        return ["sh", "-c", f'{cap}exec "$@"', "sh", *super().command()]

    def ask(self, path: str, body: Json | str, key: str = KEYS[0]) -> tuple[int, str]:
        connection = self.connect()
        try:
            text = body if isinstance(body, str) else json.dumps(body)
            headers = {"Authorization": f"Bearer {key}"}
            connection.request("POST" if text else "GET", path, text, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def open(self, path: str, body: Json) -> socket.socket:
        """Sends a request, and reads nothing."""
        text, client = json.dumps(body), socket.socket()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(("127.0.0.1", self.port))
        head = f"POST {path} HTTP/1.1\r\nAuthorization: Bearer {KEYS[0]}"
        client.sendall(f"{head}\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())
        return client

    def metrics(self) -> dict[str, float]:
        lines = [line for line in self.ask("/metrics", "")[1].splitlines() if line[0] != "#"]
        pairs = (line.removeprefix("logitbox_").rsplit(" ", 1) for line in lines)
        return {name: float(value) for name, value in pairs}

    def count(self, folder: str) -> int:
        """`task` has its threads, and `fd` its file handles."""
        return len(list(Path(f"/proc/{self.process.pid}/{folder}").iterdir()))

    def reset_peak_memory(self) -> None:
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")
