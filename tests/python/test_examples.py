import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FRANCE = "The capital of France is"


def run(name, folder=None, arguments=()):
    program = "node" if name.endswith(".mjs") else sys.executable
    command = [program, ROOT / "examples" / name, *arguments]
    return subprocess.check_output(command, text=True, cwd=folder)


def test_the_sampler_draws_only_what_it_keeps(client):
    tokens = client.tokenize(run("sampler.py").removesuffix("\n"))
    assert len(tokens) > 5
    logits = client.logits(FRANCE)
    assert logits[tokens[5]] >= logits.max() - logits.std()


def test_beam_search_reports_each_beams_score_and_does_no_worse_than_greedy(client):
    beams = [line.split("\t") for line in run("beam_search.py").splitlines()]
    assert len(beams) == 3
    for total, text in beams:
        score = client.score(FRANCE, continuation=ast.literal_eval(text))
        assert float(total) == pytest.approx(score.total_logprob, abs=1e-3)
    greedy = client.generate(FRANCE, temperature=0, max_tokens=6, logprobs=0)
    assert float(beams[0][0]) >= sum(token["logprob"] for token in greedy["logprobs"]) - 1e-3


def test_multiple_choice_picks_paris():
    share, choice = run("multiple_choice.py").split()[:2]
    assert choice == "Paris." and float(share.removesuffix("%")) > 95


def test_the_plot_finds_the_odd_word(tmp_path):
    assert "' gravel'" in run("surprise.py", tmp_path)
    assert (tmp_path / "surprise.png").read_bytes().startswith(b"\x89PNG")


def test_steering_sours_the_party_and_saves_its_vector(client, tmp_path):
    plain, steered = run("steering.py", tmp_path, ["gloom.json"]).splitlines()
    assert "great" in plain and "great" not in steered
    assert any(word in steered for word in ("mess", "disaster"))

    vector = json.loads((tmp_path / "gloom.json").read_text())
    steer = {"name": "steer", "params": {"layer": 18, "vector": vector}}
    prompt = "I went to the party, and it was"
    again = client.generate(prompt, plugins=[steer], temperature=0, max_tokens=16)
    assert prompt + again["text"] == steered


def test_javascript_reads_the_binary_distribution(client):
    best = client.candidates(FRANCE, limit=1)[0]
    assert run("next_token.mjs") == f'" Paris" has probability {best["probability"]:.3f}\n'


def test_the_clients_readme(varied_url):
    readme = (ROOT / "sdks/python-client/README.md").read_text()
    code = "".join(block.split("```")[0] for block in readme.split("```python")[1:])
    environment = os.environ | {"LOGITBOX_URL": varied_url}
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, env=environment)
    assert printed.startswith(" Paris [") and "(2, 5, 576)" in printed
    assert "get_weather {'city': 'Paris'}\n" in printed and "['get_weather']\n0 " in printed
    assert printed.endswith("Bees make honey. Bees make honey.\n")
