"""What the checks share: a row of the table, and the comparison of two greedy generations."""

from dataclasses import dataclass, field

import numpy as np

# In logits. F16 weights and cache move one by about 0.01, and guidance multiplies that.
TOLERANCE = 0.1


@dataclass
class Row:
    method: str
    oracle: str
    result: str = ""
    failures: list[str] = field(default_factory=list)

    def expect(self, holds, failure):
        if not holds:
            self.failures.append(failure)


def plugin(name, **params):
    return {"name": name, "params": params}


def greedy(prompt, *plugins, max_tokens=12):
    context = {"prompt" if isinstance(prompt, str) else "messages": prompt}
    return context | {"plugins": list(plugins), "temperature": 0, "max_tokens": max_tokens}


def user(content):
    return [{"role": "user", "content": content}]


def step_error(step, expected):
    """How far the plugin's best scores are from `expected`, but for a constant."""
    stage = step["stages"][-2]
    if stage["kept"] != np.isfinite(expected).sum():
        return np.inf
    gaps = [own["logit"] - expected[own["id"]] for own in stage["candidates"]]
    return np.ptp(gaps)


def compare_greedy(row, client, cases, tolerance=TOLERANCE):
    """Each case is a name, a request, the oracle's tokens, and its scores at each step.

    A step has a row of scores, and more rows if the formula itself is at a near tie there.
    """
    same, ties, errors = 0, 0, []
    for name, request, tokens, scores in cases:
        ours, scores = client.inspect(limit=10, **request), list(map(np.atleast_2d, scores))
        same += ours["tokens"] == tokens
        steps, written = ours["steps"], ours["tokens"]
        if written != tokens:
            # Only a near tie may part them, and the later steps are compared on forced tokens.
            at = next(at for at, token in enumerate(tokens) if token != written[at])
            gap = min(own.max() - own[written[at]] for own in scores[at])
            row.expect(gap <= tolerance, f"{name}: token {at} is {gap:.3f} behind the oracle's")
            steps = client.inspect(limit=10, forced=tokens, **request)["steps"]
        for at, (step, outcomes) in enumerate(zip(steps, scores, strict=True)):
            own = [step_error(step, expected) for expected in outcomes]
            row.expect(min(own) <= tolerance, f"{name}: step {at} is off by {min(own):.3f}")
            ties += own[0] > tolerance >= min(own)
            errors.append(min(own))
    row.result = f"{same} of {len(cases)} texts equal; "
    row.result += f"scores of {len(errors)} steps within {max(errors):.2g}"
    row.result += f", {ties} on the other side of a near tie" if ties else ""
    return row
