"""Plots how surprised the model is by each token of a text. It needs matplotlib."""

import math

import matplotlib.pyplot as plt
from logitbox import Client

score = Client().score("Every morning", continuation=" she drinks a cup of hot gravel and reads.")
bits = -score.logprobs / math.log(2)
labels = [token["token"] for token in score.tokens]

figure, axes = plt.subplots(figsize=(9, 3), layout="constrained")
axes.bar(range(len(bits)), bits)
axes.set_xticks(range(len(bits)), labels, parse_math=False)
axes.set_ylabel("surprise (bits)")
figure.savefig("surprise.png")
print(f"Wrote surprise.png. Most surprising: {labels[bits.argmax()]!r}")
