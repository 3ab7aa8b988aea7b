"""Ollama as a peer, on the same file."""

import json
import subprocess
import time
from pathlib import Path
from typing import Self

from .servers import CONTEXT, SLOTS, Job, Json, Run, Server, send


class Ollama(Server):
    health = "/api/version"

    def __init__(self, binary: Path, model: Path, threads: int) -> None:
        super().__init__()
        self.modelfile = f"FROM {model}\nPARAMETER num_thread {threads}\n"
        variables = [f"HOME={self.folder.name}", f"OLLAMA_HOST={self.url}", "OLLAMA_NO_CLOUD=1"]
        variables += [f"OLLAMA_NUM_PARALLEL={SLOTS}", f"OLLAMA_CONTEXT_LENGTH={CONTEXT}"]
        self.program: list[str | Path] = ["env", *variables, binary]

    def command(self) -> list[str | Path]:
        return [*self.program, "serve"]

    def body(self, job: Job) -> Json:
        options = {"num_predict": job.tokens, "seed": 1}
        return {"model": "bench", "prompt": job.prompt, "raw": True, "options": options}

    def run(self, job: Job) -> Run:
        """It has no bias to keep an end token away, so a reply can be shorter than was asked."""
        run = Run(sent=time.perf_counter())
        response = send(self.connect(), "/api/generate", json.dumps(self.body(job)))
        lines = [(time.perf_counter(), line) for line in response]
        run.arrivals = [arrival for arrival, _ in lines[:-1] or lines]
        run.last_event = json.loads(lines[-1][1])
        run.tokens = run.last_event["eval_count"]
        return run

    def __enter__(self) -> Self:
        super().__enter__()
        modelfile = Path(self.folder.name, "Modelfile")
        modelfile.write_text(self.modelfile)
        create = [*self.program, "create", "bench", "--file", modelfile]
        subprocess.run(create, check=True, capture_output=True)
        return self

    def __exit__(self, *_: object) -> None:
        # Killed outright, it would leave the process that runs its model.
        self.process.terminate()
        self.process.wait()
        super().__exit__()
