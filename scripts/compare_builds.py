"""Checks a build of logitbox on an unusual machine against one that is trusted, on the same model.

It uses only Python's own library, so that it runs where nothing can be installed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Ask = Callable[..., Json]

PROMPT = "The capital of France is Paris. The capital of Italy is"
CONTINUATION = " Rome. The capital of France is Paris."
# Between logprobs. Other kernels round a quantised model's activations differently.
TOLERANCE = 0.25
# An emulator is some fifty times as slow, and a plugin's limits count the processor's time.
SLOW_LIMITS = "[plugins.limits]\nprepare_ms = 600000\nstart_ms = 60000\nstep_ms = 30000\n"


def post(url: str, route: str, **body: object) -> Json:
    try:
        with urllib.request.urlopen(f"{url}/v1/{route}", json.dumps(body).encode()) as response:
            return dict(json.load(response))
    except urllib.error.HTTPError as error:
        sys.exit(f"/v1/{route} failed: {error.read().decode()}")


@contextmanager
def serve(binary: str, model: Path, settings: str) -> Iterator[Ask]:
    with tempfile.TemporaryDirectory() as home:
        config, log = Path(home, "config.toml"), Path(home, "log")
        source = json.dumps(str(model.resolve()))
        config.write_text(f"[[models]]\nname = 'm'\nsource = {source}\ncontext = 1024\n{settings}")
        command = [binary, "serve", "--config", str(config), "--listen", "127.0.0.1:0"]
        with log.open("w") as output:
            server = subprocess.Popen(
                command, stderr=output, env=os.environ | {"LOGITBOX_HOME": home}
            )
        try:
            while not (url := re.search(r"http://127[\d.:]+", log.read_text())):
                if server.poll() is not None:
                    sys.exit(f"{binary} didn't start")
                time.sleep(0.1)
            yield partial(post, url[0])
        except BaseException:
            print(log.read_text(), file=sys.stderr)
            raise
        finally:
            server.kill()
            server.wait()


def expect(name: str, holds: bool, detail: object) -> None:
    print(f"{'ok' if holds else 'FAILED':6} {name}: {detail}", flush=True)
    if not holds:
        sys.exit(1)


def check(ask: Ask, trusted: Ask, has_json: bool) -> None:
    forced = trusted("tokenize", prompt=CONTINUATION, add_special=False)["tokens"]
    request = {"prompt": PROMPT, "forced": forced, "max_tokens": len(forced), "logprobs": 0}
    expected = trusted("generate", **request)["logprobs"]

    def agree(name: str, **options: object) -> Json:
        reply = ask("generate", **request | options)
        pairs = zip(reply["logprobs"], expected, strict=True)
        worst = max(abs(one["logprob"] - other["logprob"]) for one, other in pairs)
        expect(name, worst < TOLERANCE, f"logprobs within {worst:.3f}")
        return dict(reply["usage"])

    agree("a token in each pass", draft=False)
    usage = agree("from the cache, with drafts")
    expect("the cache", usage["cached_tokens"] == usage["prompt_tokens"] - 1, usage)
    expect("drafts", usage["forward_passes"] < usage["generated_tokens"], usage)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(partial(agree, cache=False, draft=False), ["one stream", "and another"]))

    greedy = {"prompt": PROMPT, "temperature": 0, "max_tokens": 4}
    word = ask("generate", **greedy | {"max_tokens": 1})["text"]
    plugins = [{"name": "ban-phrases", "params": {"phrases": [word]}}, {"name": "prompt-lookup"}]
    text = ask("generate", **greedy, plugins=plugins)["text"]
    expect(f"plugins, with a ban on {word!r}", bool(text) and word not in text, repr(text))
    if has_json:
        plugin = {"name": "json", "params": {"schema": {"enum": ["Lyon", "Nice"]}}}
        text = ask("generate", **greedy | {"max_tokens": 20}, plugins=[plugin])["text"]
        expect("a schema", json.loads(text) in ("Lyon", "Nice"), text)

    ours, theirs = (
        one("states", prompt=PROMPT)["layers"][0]["states"][0] for one in (ask, trusted)
    )
    error = sum((a - b) ** 2 for a, b in zip(ours, theirs, strict=True))
    share = (error / sum(value**2 for value in theirs)) ** 0.5
    expect("hidden states", share < 0.1, f"within {share:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("binary")
    parser.add_argument("trusted", help="the other binary, which runs on the processor")
    parser.add_argument("--gpu-layers", type=int, default=0)
    parser.add_argument("--emulated", action="store_true", help="don't compile the large `json`")
    options = parser.parse_args()
    settings = f"gpu_layers = {options.gpu_layers}\n{SLOW_LIMITS * options.emulated}"
    with (
        serve(options.trusted, options.model, "gpu_layers = 0") as trusted,
        serve(options.binary, options.model, settings) as ask,
    ):
        check(ask, trusted, has_json=not options.emulated)


main()
