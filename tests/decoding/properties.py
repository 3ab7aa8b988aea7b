"""The methods whose oracle is the server's own answer to another request."""

import numpy as np
from logitbox import log_softmax

from bench.servers import END_TOKENS

from .checks import Row, compare_greedy, greedy, plugin, user

STORY, CODE = "Once upon a time, there was", "def fibonacci(n):\n"
UNHEALED = [
    "See https://example.com/a?b=1 for more information.",
    "def mean(values):\n    return sum(values) / len(values)\n",
    'Déjà vu, 日本語 and 🙂: {"key": [1, 23]}',
]


def contrasted(large, small, prompt, alpha, count):
    ids, tokens, scores = large.tokenize(prompt), [], []
    while len(tokens) < count and not set(tokens) & set(END_TOKENS):
        own, amateur = (log_softmax(model.logits(ids + tokens)) for model in (large, small))
        scores.append(np.where(own >= own.max() + np.log(alpha), own - amateur, -np.inf))
        tokens.append(int(scores[-1].argmax()))
    return tokens, scores


def check_contrast(large, small):
    cases = []
    for prompt, alpha in [(STORY, 0.1), (CODE, 0.01), ("The capital of France is", 0.5)]:
        request = greedy(prompt, plugin("contrast", model="small", alpha=alpha), max_tokens=10)
        cases.append((repr(prompt), request, *contrasted(large, small, prompt, alpha, 10)))
    # Both sides have the same logits, so only float32's rounding is left.
    row = Row("`contrast`", "The formula, on two models' `/v1/logits`")
    return compare_greedy(row, large, cases, tolerance=1e-4)


def check_draft_model(large):
    row, saved, passes = Row("`draft-model`", "The output without it"), 0, 0
    cases = [
        (greedy(CODE), {}),
        (greedy(user("Count from 1 to 10.")), {"length": 4, "min_probability": 0}),
        (greedy(STORY) | {"temperature": 0.8}, {"length": 3, "min_probability": 0.2}),
    ]
    for request, params in cases:
        request |= {"max_tokens": 24, "logprobs": 3, "seed": 1}
        draft = plugin("draft-model", model="small", **params)
        plain, drafted = large.generate(**request), large.generate(**request | {"plugins": [draft]})
        for key in ("tokens", "text", "logprobs"):
            row.expect(drafted[key] == plain[key], f"{params}: the {key} changed")
        passes += plain["usage"]["forward_passes"]
        saved += plain["usage"]["forward_passes"] - drafted["usage"]["forward_passes"]
    row.expect(saved > 0, "no draft was kept")
    row.result = (
        f"Tokens and logprobs of {len(cases)} texts, to the bit; {saved} of {passes} passes saved"
    )
    return row


def check_heal(client):
    row, grown = Row("`heal`", "Only tokens that begin with the last one's bytes"), 0
    spellings, control = client.vocabulary.spellings, set(client.vocabulary.control_tokens)
    prompts = [text[:end] for text in UNHEALED for end in range(9, len(text) + 1, 2)]
    for prompt in prompts:
        *start, last = client.tokenize(prompt)
        allowed = [
            token
            for token, spelling in enumerate(spellings)
            if spelling.startswith(spellings[last]) and token not in control
        ]
        best = allowed[client.logits(start)[allowed].argmax()]
        ours = client.inspect(limit=1, **greedy(prompt, plugin("heal"), max_tokens=2))
        row.expect(ours["steps"][0]["stages"][-2]["kept"] == len(allowed), f"{prompt!r}: the mask")
        row.expect(ours["tokens"][0] == best, f"{prompt!r}: the first token")
        whole = client.detokenize(start + [own for own in ours["tokens"] if own not in control])
        # A character that the limit cut in half has no text.
        shown = prompt + ours["text"]
        row.expect(shown.rstrip("\ufffd") == whole.rstrip("\ufffd"), f"{shown!r}, not {whole!r}")
        grown += best != last
    row.result = f"Mask, first token and text on {len(prompts)} prompts; {grown} tokens grew"
    return row


def check_best_of(client):
    row, same = Row("`best-of`", "The same request with `n`, ranked"), 0
    cases = [
        (STORY, 4, {"temperature": 1}),
        (CODE, 3, {"temperature": 1.3, "top_k": 20}),
        (user("Say hello."), 6, {"temperature": 0.8, "top_p": 0.95}),
    ]
    for seed, (prompt, count, sampling) in enumerate(cases):
        request = greedy(prompt) | sampling | {"seed": seed, "logprobs": 0}
        samples = client.generate_samples(n=count, **request)
        samples.sort(key=lambda own: -np.mean([token["logprob"] for token in own["logprobs"]]))
        ours = client.generate_samples(n=2, **request | {"plugins": [plugin("best-of", n=count)]})
        for rank, own in enumerate(ours):
            is_same = all(own[key] == samples[rank][key] for key in ("tokens", "logprobs"))
            row.expect(is_same, f"seed {seed}: {own['text']!r}, not {samples[rank]['text']!r}")
            same += is_same
    row.result = f"{same} of {2 * len(cases)} best and second-best texts equal"
    return row
