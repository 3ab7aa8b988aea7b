"""`guidance`, `dola`, `steer` and a layer's logits, against Transformers."""

import numpy as np
import torch

from .checks import TOLERANCE, Row, compare_greedy, greedy, plugin, user
from .reference import hooked

STORY, PARTY = "Once upon a time, there was", "I went to the party, and it was"
SKY, CODE = user("Why is the sky blue?"), "def mean(values):\n"
# DoLa's scores jump where two layers differ equally from the last, or a token is at the cut.
# Within these margins, rounding decides the side.
DIVERGENCE_TIE, CUT_TIE = 1e-4, 0.01


def guidance_requests(_reference):
    happy = "I went to the wonderful party, and it was"
    yield greedy(PARTY, plugin("guidance", scale=3, negative_prompt=happy))
    yield greedy(SKY, plugin("guidance", scale=1.5, negative_prompt="The sky is blue because"))
    yield greedy(STORY, plugin("guidance", scale=0.5, negative_prompt="In the news today,"))
    yield greedy(STORY, plugin("guidance", scale=1.5))
    yield greedy(CODE, plugin("guidance", scale=2))
    yield greedy("The capital of France is", plugin("guidance", scale=3))


def guidance(reference, request, scale, negative_prompt=None):
    negative = negative_prompt and torch.tensor([reference.tokenizer.encode(negative_prompt)])
    return reference.greedy(request, guidance_scale=scale, negative_prompt_ids=negative)


def dola_requests(_reference):
    yield greedy(STORY, plugin("dola", layers="high"))
    yield greedy(PARTY, plugin("dola", layers="low"))
    yield greedy(SKY, plugin("dola", layers=[22, 25, 28]))
    yield greedy(CODE, plugin("dola", layers=[20]))
    yield greedy("The capital of France is", plugin("dola", layers=[24, 27]))


def dola(reference, request, layers):
    """As in the paper. `dola_layers` skips the final norm, and reverses both KL terms."""
    if isinstance(layers, str):
        layers = {"low": range(0, 15, 2), "high": range(14, 29, 2)}[layers]

    def contrast(_ids, logits):
        final = logits.double().log_softmax(-1)
        early = reference.head(torch.stack([states[layer] for layer in layers]))
        early = early.double().log_softmax(-1)
        mean = torch.logaddexp(final, early) - np.log(2)
        divergence = sum((own.exp() * (own - mean)).sum(-1) for own in (final, early)) / 2
        tied = (divergence >= divergence.max() - DIVERGENCE_TIE).sum()
        outcomes = [
            (final - own).masked_fill(final < final.max() + np.log(0.1) + shift, -np.inf)
            for own in early[divergence.topk(tied).indices]
            for shift in (0, -CUT_TIE, CUT_TIE)
        ]
        steps.append(torch.cat(outcomes).numpy())
        return outcomes[0].float()

    steps = []
    with reference.watching() as states:
        return reference.greedy(request, logits_processor=[contrast])[0], steps


def steer_requests(reference):
    sad, happy = (reference.states(f"I am so {mood} today, and") for mood in ("sad", "happy"))
    for prompt, layer, scale in [(STORY, 22, 4), (PARTY, 10, -3), (SKY, 0, 2), (PARTY, -1, 1)]:
        vector = [round(value, 2) for value in (sad - happy)[layer].tolist()]
        yield greedy(prompt, plugin("steer", layer=layer, scale=scale, vector=vector))


def steer(reference, request, layer, scale, vector):
    push = scale * torch.tensor(vector)
    with hooked([reference.blocks[layer]], lambda _block, _input, output: output + push):
        return reference.greedy(request)


METHODS = {
    "guidance": (guidance_requests, guidance, "`guidance_scale`, `negative_prompt_ids`"),
    "dola": (dola_requests, dola, "The paper's formula, on Transformers' states"),
    "steer": (steer_requests, steer, "A forward hook"),
}


def requests(reference, method):
    for number, request in enumerate(METHODS[method][0](reference)):
        yield f"{method} {number}", request


def decode(reference, request):
    [own] = request["plugins"]
    return METHODS[own["name"]][1](reference, request, **own["params"])


def check(client, reference, method):
    cases = [(name, own, *decode(reference, own)) for name, own in requests(reference, method)]
    return compare_greedy(Row(f"`{method}`", METHODS[method][2]), client, cases)


def check_layer_logits(client, reference):
    row, errors = Row("`/v1/logits` with `layer`", "Transformers' states, normed, by the head"), []
    for prompt in (STORY, CODE):
        for layer, logits in enumerate(reference.head(reference.states(prompt)).numpy()):
            errors.append(np.abs(client.logits(prompt, layer=layer) - logits).max())
            row.expect(errors[-1] <= TOLERANCE, f"layer {layer} is off by {errors[-1]:.3f}")
    row.result = f"Every logit of {len(reference.blocks)} layers within {max(errors):.2g}"
    return row
