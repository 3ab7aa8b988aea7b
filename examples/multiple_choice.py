"""Answers a multiple-choice question by scoring each choice, with no generation to parse."""

import numpy as np
from logitbox import Client, log_softmax

# Each begins with the space that follows "is".
CHOICES = [" Lyon.", " Paris.", " Marseille.", " Berlin."]

scores = Client().score_each("The capital of France is", continuations=CHOICES)
totals = np.array([score.total_logprob for score in scores], np.float32)
shares = np.exp(log_softmax(totals))
for index in shares.argsort()[::-1]:
    print(f"{shares[index]:6.1%}{CHOICES[index]}")
