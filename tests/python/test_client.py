from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from logitbox import Client, LogitboxError, log_softmax
from logitbox.results import Rewind, TreeNode, Usage
from logitbox.sampling import draw

FRANCE = "The capital of France is"
HELLO = [{"role": "user", "content": "Hello"}]
NO_PARIS = {"name": "ban-phrases", "params": {"phrases": ["Paris"]}}


def test_arrays_agree_with_the_json_routes(client):
    logits = client.logits(FRANCE)
    assert (logits.shape, logits.dtype) == ((49152,), np.float32)
    best = client.candidates(FRANCE, limit=1)[0]
    assert (best["id"], best["token"]) == (logits.argmax(), " Paris")
    assert log_softmax(logits).max() == pytest.approx(best["logprob"], abs=1e-5)

    assert client.candidates(FRANCE, ids=[5, logits.argmax()])[1] == best

    score = client.score(FRANCE, continuation=" Paris.")
    assert (score.ids[0], score.vocab_ranks[0]) == (best["id"], 1)
    assert score.logprobs[0] == np.float32(best["logprob"])
    again = client.score(np.array(client.tokenize(FRANCE)), continuation=score.ids)
    assert again.total_logprob == score.total_logprob

    states = client.states(FRANCE, layers=range(2), positions="all")
    assert states.shape == (2, 5, 576)
    assert np.array_equal(client.states(FRANCE, layers=[1])[0, 0], states[1, -1])


def test_a_layer_has_logits_of_its_own(client):
    final, early = client.logits(FRANCE), client.logits(FRANCE, layer=10)
    assert client.logits(FRANCE, layer=-1) == pytest.approx(final, abs=1e-3)
    assert client.candidates(FRANCE, limit=1, layer=10)[0]["id"] == early.argmax() != final.argmax()


def test_the_usage_type_names_every_field(client):
    plugins = [{"name": "beam-search", "params": {"width": 2}}, {"name": "guidance"}]
    usage = client.generate(FRANCE, plugins=plugins, max_tokens=2)["usage"]
    assert usage.keys() == Usage.__annotations__.keys()


def test_inspection_shows_what_was_taken_back(client):
    settings = {"plugins": [NO_PARIS], "temperature": 0, "max_tokens": 2, "limit": 1}
    assert "taken_back" not in client.inspect(FRANCE, **settings)["steps"][0]
    reply = client.inspect(FRANCE, rewinds=True, **settings)
    [rewind] = reply["steps"][0]["taken_back"]
    assert rewind.keys() == Rewind.__annotations__.keys()
    assert (rewind["by"], rewind["steps"][0]["chosen"]["token"]) == ("ban-phrases", " Paris")
    assert (reply["usage"]["rewinds"], reply["usage"]["rewound_tokens"]) == (1, rewind["count"])


def test_inspection_shows_a_searchs_tree(client):
    settings = {"plugins": [{"name": "beam-search", "params": {"width": 2}}], "max_tokens": 2}
    assert "tree" not in client.inspect(FRANCE, **settings)
    reply = client.inspect(FRANCE, tree=True, **settings)
    assert reply["tree"][0].keys() == TreeNode.__annotations__.keys()
    kept = [node["token"] for node in reply["tree"] if node["kept"]]
    assert "".join(kept) == reply["text"] and len(kept) < len(reply["tree"])


def test_a_greedy_python_sampler_gives_the_servers_greedy_tokens(client):
    def greedy(logits):
        return np.where(logits == logits.max(), logits, -np.inf)

    served = client.generate(messages=HELLO, temperature=0, max_tokens=60)
    assert served["finish_reason"] == "end"
    assert list(client.sample(greedy, messages=HELLO, max_tokens=60)) == served["tokens"][:-1]


def test_a_full_window_ends_the_loop(client):
    tokens = client.sample(lambda logits: 100 * logits, [260] * 254)
    assert len(list(tokens)) == 3


def test_a_seed_fixes_the_python_draws(client):
    def sample(seed):
        return list(client.sample(lambda logits: logits, "Once upon", max_tokens=8, seed=seed))

    assert sample(1) == sample(1) != sample(2)


@pytest.mark.parametrize(
    "sampler",
    [lambda x: x - np.inf, lambda x: x * np.nan, lambda x: x[:10], lambda x: None],
)
def test_a_broken_sampler_is_an_error(client, sampler):
    with pytest.raises(ValueError, match="sampler"):
        next(client.sample(sampler, FRANCE))


def test_the_draw_follows_the_running_sum_and_skips_bans():
    random = np.random.default_rng(1)
    logits = random.normal(size=1000)
    logits[:300] = logits[900:] = -np.inf
    ends = np.exp(logits).cumsum()
    for unit in random.random(500):
        assert draw(logits, unit) == ends.searchsorted(unit * ends[-1], side="right")
    assert (draw(logits, 0), draw(logits, np.nextafter(1, 0))) == (300, 899)


def test_generation_streams_and_inspection(client):
    settings = {"seed": 3, "max_tokens": 6, "logit_bias": {np.int64(2): -50}}
    whole = client.generate(FRANCE, **settings)
    pieces = list(client.stream(FRANCE, **settings))
    assert "".join(piece["text"] for piece in pieces) == whole["text"]
    assert pieces[-1]["finish_reason"] == "length"
    assert client.generate_samples(FRANCE, n=2, **settings)[0]["text"] == whole["text"]
    steps = client.inspect(FRANCE, **settings)["steps"]
    assert [step["chosen"]["id"] for step in steps] == whole["tokens"]
    assert client.inspect_logits(np.array([2, 1, 0]), top_p=0.8)["stages"][-1]["kept"] == 2


def test_a_stream_left_early_and_threads_dont_disturb_other_calls(client):
    endless = [{"name": "min-tokens", "params": {"count": 999}}]
    stream = client.stream(FRANCE, plugins=endless)
    next(stream)
    expected = client.tokenize(FRANCE)
    stream.close()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(client.tokenize, [FRANCE] * 20)) == [expected] * 20


def test_text_and_listings(client):
    assert client.detokenize(client.tokenize("Déjà vu 🎉")) == "Déjà vu 🎉"
    assert client.vocabulary.spellings[2] == b"<|im_end|>"
    assert "json" in [plugin["name"] for plugin in client.plugins()]


def test_errors_carry_their_cause(client):
    with pytest.raises(LogitboxError, match="empty") as caught:
        client.score(FRANCE, continuation="")
    assert (caught.value.status, caught.value.param) == (400, "continuation")
    with pytest.raises(LogitboxError, match="unknown_model"):
        Client(model="other").logits(FRANCE)

    failing = {"name": "rogue", "params": {"fault": "trap", "after": 2}}
    stream = client.stream(FRANCE, temperature=0, plugins=[failing])
    assert next(stream)["text"] == " Paris"
    with pytest.raises(LogitboxError) as caught:
        list(stream)
    assert (caught.value.code, caught.value.plugin) == ("plugin_failed", "rogue")
