"""Compares each architecture that logitbox imports with the library that its makers use.

Use scripts/compare-transformers. It fails past the tolerances that docs/models.md states.
"""

import json
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
import transformers
from logitbox import Client
from sentence_transformers import CrossEncoder, SentenceTransformer
from tokenizers import ByteLevelBPETokenizer

from bench.servers import Logitbox, pulled
from bench.workloads import PASSAGE

DATA = Path(__file__).parent
TEXT = "Déjà vu: in 2024, 1234 cats didn't sleep.\n\n  def f(x):"
SENTENCES = [
    ("The cat sat on the mat.", 1),
    ("Déjà vu à l'Hôtel, 東京 & 안녕하세요 नमस्ते! " + "ab12" * 30, 1),
    ("Bees gather nectar from flowers. ", 80),
    (PASSAGE, 1),
    ("def mean(values):\n\treturn sum(values) / len(values)", 1),
    ("Привет, мир. 🙂  “Quoted” — text…", 1),
    ("|---|---|---|---|", 1),
]
QUERY = "How many people live in Berlin?"
DOCUMENTS = [
    "Berlin is well known for its museums.",
    "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 km².",
    "New York City is famous for the Metropolitan Museum of Art.",
    "About 8 million people live in London.",
    "The urban area of Berlin is home to some 4.5 million people.",
]
failures = []


def report(name, value, is_within):
    print(f"{name}: {value:.5f}{'' if is_within else ', past the tolerance'}", flush=True)
    failures.extend([] if is_within else [name])


@contextmanager
def serving(model):
    with Logitbox(pulled(model), threads=1, context=None) as server:
        yield server


def compare_logits(name, source, file_type, tolerance, texts):
    """At every position. Returns a few of Transformers' values for the first text."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    worst, samples = 0, []
    with serving(f"{source}:{file_type}") as server:
        client = Client(server.url)
        for text in texts:
            ids = tokenizer(text).input_ids
            assert list(client.tokenize(text)) == ids, f"{name} has other tokens for {text!r}"
            with torch.no_grad():
                logits = model(torch.tensor([ids])).logits[0].numpy()
            ours = np.array([client.logits(ids[: end + 1]) for end in range(len(ids))])
            worst = max(worst, np.abs(ours - logits).max())
            shown = [*logits[-1].argsort()[-4:].tolist(), 10, 200]
            values = [{"id": token, "logit": round(float(logits[-1, token]), 3)} for token in shown]
            samples.append({"text": text, "tokens": ids, "logits": values})
    report(f"{name} at {file_type}, worst logit", worst, worst <= tolerance)
    return samples[0]


def write_tiny(kind, folder):
    """Every weight is random, the norms and biases too, so that a misplaced one shows."""
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator([PASSAGE, TEXT, TEXT], vocab_size=300, show_progress=False)
    bpe = json.loads(trained.to_str())["model"]
    merges = [tuple(pair) for pair in bpe["merges"]]
    tokenizer = transformers.Qwen2Tokenizer(vocab=bpe["vocab"], merges=merges)
    own = {
        "qwen2": {"num_hidden_layers": 2, "tie_word_embeddings": False},
        "qwen3": {"num_hidden_layers": 2, "tie_word_embeddings": True, "head_dim": 32},
        "smollm3": {"num_hidden_layers": 4},
    }
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=304,
        hidden_size=32,
        intermediate_size=32,
        num_attention_heads=2,
        num_key_value_heads=1,
        max_position_embeddings=512,
        bos_token_id=None,
        pad_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        **own[kind],
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weights in model.named_parameters():
        torch.nn.init.normal_(weights, mean=1 if "norm" in name else 0, std=0.25)
    model.to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def compare_embeddings(source):
    texts = [text * times for text, times in SENTENCES]
    expected = SentenceTransformer(source).encode(texts, normalize_embeddings=True)
    with serving(source) as server:
        ours = np.array(json.loads(server.post("/api/embed", {"input": texts}))["embeddings"])
    lowest = (ours * expected).sum(axis=1).min()
    report(f"{source}, lowest cosine", lowest, lowest > 0.999)
    return [
        {"text": text, "times": times, "first_64": [round(float(x), 4) for x in vector[:64]]}
        for (text, times), vector in zip(SENTENCES[:3], expected, strict=False)
    ]


def compare_reranking(source):
    pairs = [(QUERY, document) for document in DOCUMENTS]
    scores = CrossEncoder(source).predict(pairs, activation_fn=torch.nn.Identity())
    request = {"query": QUERY, "documents": DOCUMENTS}
    with serving(source) as server:
        results = json.loads(server.post("/v1/rerank", request))["results"]
    has_order = [result["index"] for result in results] == (-scores).argsort().tolist()
    worst = max(abs(result["relevance_score"] - scores[result["index"]]) for result in results)
    report(f"{source}, worst score", worst, has_order and worst <= 0.02)
    return request | {"scores": [round(float(score), 3) for score in scores]}


def main():
    records, recorded, texts = "--record" in sys.argv, {}, [TEXT, PASSAGE]
    with tempfile.TemporaryDirectory() as scratch:
        for kind in ("qwen2", "qwen3", "smollm3"):
            folder = (DATA / "checkpoints" if records else Path(scratch)) / kind
            write_tiny(kind, folder)
            recorded[kind] = compare_logits(kind, folder, "F32", 0.05, texts)
    gpt2 = "distilbert/distilgpt2"
    recorded["distilgpt2"] = compare_logits(gpt2, gpt2, "F16", 0.5, texts)
    compare_logits(gpt2, gpt2, "Q8_0", 5, texts)
    recorded["embeddings"] = compare_embeddings("sentence-transformers/all-MiniLM-L6-v2")
    compare_embeddings("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    recorded["reranking"] = compare_reranking("cross-encoder/ms-marco-MiniLM-L6-v2")
    if records:
        lines = ",\n".join(f'"{name}": {json.dumps(case)}' for name, case in recorded.items())
        (DATA / "imports.json").write_text(f"{{\n{lines}\n}}\n")
    sys.exit(f"past the tolerance: {', '.join(failures)}" if failures else 0)


main()
