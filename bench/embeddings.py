"""Many short texts in one request, beside Ollama on the same file."""

import json
import random
import subprocess
import time
from pathlib import Path

from .method import Setup
from .report import Row, at_least
from .servers import Job, Json, Logitbox, Server
from .workloads import PASSAGE

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = 200


class Ollama(Server):
    health = "/api/version"

    def __init__(self, binary: Path) -> None:
        super().__init__()
        variables = [f"HOME={self.folder.name}", f"OLLAMA_HOST={self.url}", "OLLAMA_NO_CLOUD=1"]
        self.program: list[str | Path] = ["env", *variables, binary]

    def command(self) -> list[str | Path]:
        return [*self.program, "serve"]

    def body(self, job: Job) -> Json:
        raise NotImplementedError("it is a peer for embeddings only")

    def add(self, model: Path, threads: int) -> None:
        modelfile = Path(self.folder.name, "Modelfile")
        modelfile.write_text(f"FROM {model}\nPARAMETER num_thread {threads}\n")
        create = [*self.program, "create", "bench", "--file", modelfile]
        subprocess.run(create, check=True, capture_output=True)

    def __exit__(self, *_: object) -> None:
        # Killed outright, it would leave the process that runs its model.
        self.process.terminate()
        self.process.wait()
        super().__exit__()


def texts_per_second(server: Server) -> float:
    words, drawn = PASSAGE.split(), random.Random(0)
    texts = [" ".join(drawn.sample(words, drawn.randint(6, 20))) for _ in range(TEXTS)]
    began = time.perf_counter()
    reply = server.post("/api/embed", {"model": "bench", "input": texts})
    elapsed = time.perf_counter() - began
    if len(json.loads(reply)["embeddings"]) != TEXTS:
        raise RuntimeError("some texts have no embedding")
    return TEXTS / elapsed


def measure(setup: Setup, ollama: Path, file_type: str) -> Row:
    with Logitbox(setup.model, setup.threads, context=None) as ours, Ollama(ollama) as theirs:
        theirs.add(setup.model, setup.threads)
        pairs = setup.compare(texts_per_second, ours, theirs)
        return Row(f"{TEXTS} short texts, {file_type} (texts/s)", *pairs, "Ollama", at_least(1))
