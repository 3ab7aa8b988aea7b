"""`beam-search` against Transformers' `num_beams`."""

from bench.servers import END_TOKENS

from .checks import TOLERANCE, Row, greedy, plugin, user

# A prompt, the width, the length penalty and `early_stopping`. The chats end within their limit.
SEARCHES = [
    ("Once upon a time, there was", 4, 1.0, False),
    ("The best way to learn a language is", 2, 1.0, False),
    ("def mean(values):\n", 3, 0.0, False),
    ("The capital of France is", 8, 2.0, True),
    (user("What is the capital of Japan?"), 3, 0.0, False),
    (user("Say hello."), 2, 2.0, True),
    (user("Hello"), 3, 1.5, False),
    (user("Hello"), 3, 1.5, True),
    (user("Say hello."), 2, -1.0, False),
    (user("What is 2 + 2?"), 2, 0.5, False),
]


def requests():
    for number, (prompt, width, penalty, early) in enumerate(SEARCHES):
        search = plugin("beam-search", width=width, length_penalty=penalty, early_stopping=early)
        limit = 10 if isinstance(prompt, str) else 24
        yield f"beam-search {number}", greedy(prompt, search, max_tokens=limit)


def search(reference, request):
    """The two best texts, their scores, and the number of steps taken."""
    params = dict(request["plugins"][0]["params"])
    options = {"num_beams": params.pop("width"), "num_return_sequences": 2} | params
    texts, output = reference.generate(request, **options)
    return texts, output.sequences_scores.tolist(), len(output.scores)


def check(client, reference):
    row, same, ended = (
        Row("`beam-search`", "`num_beams`, the two best texts and the last step"),
        0,
        0,
    )
    for name, request in requests():
        texts, scores, steps = search(reference, request)
        width, penalty = (
            request["plugins"][0]["params"][key] for key in ("width", "length_penalty")
        )
        has_ended = texts[0][-1] in END_TOKENS
        ended += has_ended
        row.expect(has_ended or "prompt" in request, f"{name}: the chat doesn't end in the limit")
        samples = client.generate_samples(n=2, **request)
        # `early_stopping` seldom changes the texts, so compare where the search stopped too.
        ours = 1 + (samples[0]["usage"]["branch_tokens"] - 1) / width
        row.expect(ours == steps, f"{name}: {ours} steps, not {steps}")
        for sample, expected, score in zip(samples, texts, scores, strict=True):
            tokens = sample["tokens"]
            same += tokens == expected
            if tokens != expected:
                # Only a near tie may part them. The gap is in the units of a summed logprob.
                gap = score * len(tokens) ** penalty - reference.logprob(request, tokens)
                row.expect(abs(gap) <= TOLERANCE, f"{name}: {tokens}, not {expected}: {gap:.3f}")
    row.result = f"{same} of {2 * len(SEARCHES)} texts equal; {ended} searches end on an end token"
    return row
