"""Runs SmolLM2-135M in Transformers at float32 and in logitbox at Q8_0, and prints the differences.

Use scripts/compare-transformers. It fails past the tolerances that docs/inside.md states.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from logitbox import Client, log_softmax
from transformers import AutoModelForCausalLM

from bench.servers import Logitbox, pulled
from bench.workloads import PASSAGE, chat

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = [
    "The capital of France is",
    "def mean(values):\n    return sum(values) / len(",
    chat("Déjà vu? Réponds en une phrase."),
    PASSAGE,
]
TOLERANCES = {
    "logit, mean over the vocabulary": 1.0,
    "logprob of the ten best tokens": 1.0,
    "KL divergence": 0.05,
    "hidden state, relative": 0.1,
}


def reference(model, ids):
    """The logits, and each block's output. `output_hidden_states` would norm the last one."""
    outputs = []
    hooks = [
        block.register_forward_hook(lambda _block, _input, output: outputs.append(output[0]))
        for block in model.model.layers
    ]
    with torch.no_grad():
        logits = model(torch.tensor([ids])).logits[0]
    for hook in hooks:
        hook.remove()
    return logits.numpy(), torch.stack(outputs).numpy()


def differences(client, ids, logits, states):
    """In the order of TOLERANCES, at every position."""
    our_logits = np.array([client.logits(ids[: end + 1]) for end in range(len(ids))])
    our_states = client.states(ids, layers=range(len(states)), positions="all")
    logprobs = log_softmax(logits)
    gaps = logprobs - log_softmax(our_logits)
    return [
        np.abs(logits - our_logits).mean(axis=1),
        np.abs(np.take_along_axis(gaps, logits.argsort()[:, -10:], axis=1)),
        (np.exp(logprobs) * gaps).sum(axis=1),
        np.linalg.norm(states - our_states, axis=2) / np.linalg.norm(states, axis=2),
    ]


def sample(ids, logits, states):
    """A few of Transformers' own values, after the last token."""
    tokens = [*logits[-1].argsort()[-4:].tolist(), 1000, 40000]
    return {
        "prompt": ids,
        "logits": [{"id": token, "logit": round(float(logits[-1, token]), 3)} for token in tokens],
        "layers": [
            {"layer": layer, "every_24th": [round(float(x), 3) for x in states[layer, -1, ::24]]}
            for layer in (0, 14, 29)
        ],
    }


def main():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    file = pulled(MODEL)
    found, samples = [], []
    with Logitbox(file, threads=1) as server:
        client = Client(server.url)
        for ids in map(client.tokenize, TEXTS):
            expected = reference(model, ids)
            found.append(differences(client, ids, *expected))
            samples.append(sample(ids, *expected))
    if "--record" in sys.argv:
        lines = ",\n".join(map(json.dumps, samples[:3]))
        Path(__file__).with_name("transformers.json").write_text(f"[\n{lines}\n]\n")

    print(f"{sum(len(row['prompt']) for row in samples)} positions")
    too_far = []
    for index, (name, tolerance) in enumerate(TOLERANCES.items()):
        values = np.concatenate([text[index].ravel() for text in found])
        print(f"{name}: median {np.median(values):.4f}, worst {values.max():.4f}, of {tolerance}")
        too_far += [name] * int(values.max() > tolerance)
    sys.exit(f"past the tolerance: {', '.join(too_far)}" if too_far else 0)


main()
