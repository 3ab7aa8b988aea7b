"""A sampler in Python: keep the tokens within one standard deviation of the best logit."""

import numpy as np
from logitbox import Client, Floats


def top_sigma(logits: Floats) -> Floats:
    logits[logits < logits.max() - logits.std()] = -np.inf
    return logits


client = Client()
prompt = "The capital of France is"
tokens = list(client.sample(top_sigma, prompt, max_tokens=24, seed=7))
print(prompt + client.detokenize(tokens))
