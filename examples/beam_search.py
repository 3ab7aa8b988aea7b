"""Beam search by hand, to show the logits route. The bundled plugin `beam-search` is faster.

It follows the few most probable texts at once, where greedy decoding follows one.
"""

from logitbox import Client, log_softmax

WIDTH, LENGTH = 3, 6

client = Client()
prompt = client.tokenize("The capital of France is")
beams: list[tuple[float, list[int]]] = [(0.0, [])]
for _ in range(LENGTH):
    grown = []
    for total, tokens in beams:
        if tokens and tokens[-1] in client.vocabulary.end_tokens:
            grown.append((total, tokens))
            continue
        # The server's cache holds the beams, so this evaluates only the newest tokens.
        logprobs = log_softmax(client.logits(prompt + tokens))
        for token in logprobs.argpartition(-WIDTH)[-WIDTH:]:
            grown.append((total + float(logprobs[token]), [*tokens, int(token)]))
    beams = sorted(grown, reverse=True)[:WIDTH]

for total, tokens in beams:
    print(f"{total:.3f}\t{client.detokenize(tokens)!r}")
