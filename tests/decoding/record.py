"""Writes down a few of the oracles' texts, for tests/e2e/driving/oracles.rs."""

import json
from pathlib import Path

import numpy as np
import torch

from . import beams, samplers
from .reference import hooked

FILE = Path(__file__).parents[1] / "data/decoding.json"
COUNTS = {"beam-search": 2, "guidance": 2, "dola": 2, "steer": 1}
MOST_TOKENS = 8
# Several times what another processor's rounding does to a logit.
NOISE, TRIALS, MARGIN = 0.03, 4, 0.1


def oracle(reference, request):
    """The tokens, and the least by which they won."""
    if request["plugins"][0]["name"] == "beam-search":
        texts, scores, _ = beams.search(reference, request)
        penalty = request["plugins"][0]["params"]["length_penalty"]
        return texts[0], (scores[0] - scores[1]) * len(texts[0]) ** penalty
    tokens, scores = samplers.decode(reference, request)
    margins = [
        own[token] - np.delete(own, token).max()
        for token, step in zip(tokens, scores, strict=True)
        for own in np.atleast_2d(step)
    ]
    return tokens, min(margins)


def survives_noise(reference, request, tokens):
    """Finds the ties that a margin doesn't show: at a beam's edge, a cut, or between layers."""
    torch.manual_seed(0)

    def shake(_head, _input, logits):
        return logits + NOISE * torch.randn_like(logits)

    with hooked([reference.model.lm_head], shake):
        return all(oracle(reference, request)[0] == tokens for _ in range(TRIALS))


def clear_cases(reference, method):
    own = beams.requests() if method == "beam-search" else samplers.requests(reference, method)
    count = 0
    for name, request in own:
        request |= {"max_tokens": MOST_TOKENS}
        tokens, margin = oracle(reference, request)
        is_telling = margin >= MARGIN and tokens != reference.greedy(request)[0]
        if is_telling and survives_noise(reference, request, tokens):
            yield {"name": name, "request": request, "tokens": tokens}
            count += 1
            if count == COUNTS[method]:
                return
    raise SystemExit(f"{method} has only {count} cases with a clear margin")


def record(reference):
    cases = [case for method in COUNTS for case in clear_cases(reference, method)]
    lines = ",\n".join(map(json.dumps, cases))
    FILE.write_text(f"[\n{lines}\n]\n")
