"""`smc` on a language small enough to enumerate, against the model's distribution within it."""

import numpy as np

from bench.servers import END_TOKENS

from .checks import Row, greedy, plugin

# The mask alone commits to " York", whose only ending is improbable.
PROMPT, TEXTS = "He was born in New", [" York minutes", " Jersey.", " Zealand."]
GRAMMAR = plugin("grammar", choice=TEXTS)
PARTICLES, SAMPLES = (2, 4, 16), 64


def allowed_paths(client, start=()):
    """Every tokenization that the grammar allows. It forces the usual tokens of certain text."""
    request = greedy(PROMPT, GRAMMAR, max_tokens=len(start) + 1)
    stage = client.inspect(limit=100, forced=start, **request)["steps"][-1]["stages"][-2]
    assert stage["kept"] == len(stage["candidates"])
    for own in stage["candidates"]:
        path = (*start, own["id"])
        yield from [path] if own["id"] in END_TOKENS else allowed_paths(client, path)


class Language:
    def __init__(self, client):
        paths = list(allowed_paths(client))
        # A prefix's allowed next tokens, with their raw probabilities.
        self.next = {}
        self.text = {path: TEXTS.index(client.detokenize(path[:-1])) for path in paths}
        self.exact = np.zeros(len(TEXTS))
        for path in paths:
            score = client.score(PROMPT, continuation=path, top_n=0)
            self.exact[self.text[path]] += np.exp(score.total_logprob)
            for at, logprob in enumerate(score.logprobs.tolist()):
                self.next.setdefault(path[:at], {})[path[at]] = np.exp(logprob)
        self.exact /= self.exact.sum()

    def shares(self, paths):
        return np.bincount([self.text[path] for path in paths], minlength=len(TEXTS)) / len(paths)

    def simulate(self, count, random):
        """One run of the method, on the enumerated probabilities. One particle is the mask alone."""
        particles, weights, ended = [()] * count, np.ones(count), {}
        while particles:
            for index, path in enumerate(particles):
                sums = np.cumsum(list(self.next[path].values()))
                drawn = sums.searchsorted(random.random() * sums[-1])
                particles[index] = path = (*path, list(self.next[path])[drawn])
                weights[index] *= sums[-1]
                if path not in self.next:
                    ended[path] = ended.get(path, 0) + weights[index]
            weights = weights[[path in self.next for path in particles]]
            particles, count = [path for path in particles if path in self.next], len(weights)
            if particles and weights.sum() ** 2 / (weights**2).sum() < count / 2:
                points = (random.random() + np.arange(count)) / count * weights.sum()
                particles = [particles[index] for index in weights.cumsum().searchsorted(points)]
                weights = np.full(count, weights.mean())
        totals = np.array(list(ended.values()))
        return list(ended)[random.choice(len(ended), p=totals / totals.sum())]


def distance(one, other):
    return np.abs(one - other).sum(axis=-1) / 2


def draw(client, plugins):
    # One at a time: each particle has a copy of the grammar, which counts in `plugin_memory_mb`.
    for seed in range(SAMPLES):
        yield tuple(client.generate(PROMPT, seed=seed, plugins=plugins)["tokens"])


def check(client):
    row = Row("`smc`", "Total variation from the exact distribution, by `/v1/score`")
    language, random, distances, parts = Language(client), np.random.default_rng(0), [], []
    for count in (1, *PARTICLES):
        search = [plugin("smc", particles=count)] if count > 1 else []
        ours = language.shares(list(draw(client, [GRAMMAR, *search])))
        # Few particles are biased by design, so each count is held to what the method should give.
        due = language.shares([language.simulate(count, random) for _ in range(4000)])
        noise = distance(random.multinomial(SAMPLES, due, 10_000) / SAMPLES, due)
        name = f"{count} particles" if search else "mask alone"
        row.expect(distance(ours, due) <= np.quantile(noise, 0.999), f"{name}: {ours}, not {due}")
        distances.append(distance(ours, language.exact))
        parts.append(f"{name} {distances[-1]:.2f} ({distance(due, language.exact):.2f})")
    row.expect(distances[-1] < distances[0] / 4, "the most particles are no clear gain on the mask")
    row.result = f"{', '.join(parts)}; {SAMPLES} samples each, and in brackets a simulation"
    return row
