"""Turns the model gloomy, with a vector made from contrasting prompts.

`steering.py FILE.json` also saves it, for a preset's `param_files = { vector = "FILE.json" }`.
"""

import json
import sys
from pathlib import Path

import numpy as np
from logitbox import Client, Plugin

LAYER, SCALE = 18, 1.0
PROMPT = "I went to the party, and it was"
# The two of a pair differ in mood alone, and end in the same token.
PAIRS = [
    ("What a terrible day! I am so sad and", "What a wonderful day! I am so happy and"),
    ("I hate it. It was a misery, and", "I love it. It was a joy, and"),
    ("We wept and mourned, heartbroken, and", "We laughed and cheered, delighted, and"),
]

client = Client()
states = [[client.states(text, layers=[LAYER])[0, -1] for text in pair] for pair in PAIRS]
vector = np.mean([sad - happy for sad, happy in states], axis=0).tolist()
steer: Plugin = {"name": "steer", "params": {"layer": LAYER, "vector": vector, "scale": SCALE}}
for plugins in ([], [steer]):
    print(PROMPT + client.generate(PROMPT, plugins=plugins, temperature=0, max_tokens=16)["text"])
if len(sys.argv) > 1:
    Path(sys.argv[1]).write_text(json.dumps(vector))
