"""Many short texts in one request, beside Ollama on the same file."""

import json
import random
import time
from collections.abc import Iterator

from .method import Setup
from .ollama import Ollama
from .report import Row, at_least
from .servers import Logitbox, Server
from .workloads import PASSAGE

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = 200


def texts_per_second(server: Server) -> float:
    words, drawn = PASSAGE.split(), random.Random(0)
    texts = [" ".join(drawn.sample(words, drawn.randint(6, 20))) for _ in range(TEXTS)]
    began = time.perf_counter()
    reply = server.post("/api/embed", {"model": "bench", "input": texts})
    elapsed = time.perf_counter() - began
    if len(json.loads(reply)["embeddings"]) != TEXTS:
        raise RuntimeError("some texts have no embedding")
    return TEXTS / elapsed


def texts(setup: Setup) -> Iterator[Row]:
    theirs = Ollama(setup.ollama, setup.model, setup.threads)
    with Logitbox(setup.model, setup.threads, context=None) as ours, theirs:
        pairs = setup.compare(texts_per_second, ours, theirs)
        yield Row(f"{TEXTS} short texts (texts/s)", *pairs, "Ollama", at_least(1))
