"""Checks each plugin that drives the model against its oracle. Use scripts/compare-decoding."""

import sys

from logitbox import Client

from bench.servers import Logitbox, pulled

from . import beams, properties, samplers, smc
from .record import record
from .reference import Reference

SMALL, LARGE = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"


class TwoModels(Logitbox):
    def __init__(self):
        sources = {"small": f"{SMALL}:F16", "large": LARGE}
        files = {name: pulled(source) for name, source in sources.items()}
        super().__init__(files["small"], threads=1)
        config = f"[server]\nlisten = '127.0.0.1:{self.port}'\nthreads = 1\nmax_loaded = 2\n"
        for name, file in files.items():
            config += f"[[models]]\nname = '{name}'\nsource = '{file}'\ncontext = 256\n"
        self.config.write_text(config)


def rows(small, large, reference):
    yield beams.check(small, reference)
    yield properties.check_best_of(small)
    yield smc.check(small)
    yield samplers.check_layer_logits(small, reference)
    for method in samplers.METHODS:
        yield samplers.check(small, reference, method)
    yield properties.check_heal(small)
    yield properties.check_contrast(large, small)
    yield properties.check_draft_model(large)


def main():
    reference, failures = Reference(SMALL), []
    with TwoModels() as server:
        small, large = (Client(server.url, model=name) for name in ("small", "large"))
        print("| Method | Oracle | Result | Agrees |\n|---|---|---|---|")
        for row in rows(small, large, reference):
            verdict = "**no**" if row.failures else "yes"
            print(f"| {row.method} | {row.oracle} | {row.result} | {verdict} |", flush=True)
            failures += [f"{row.method}: {failure}" for failure in row.failures]
    if "--record" in sys.argv:
        record(reference)
    sys.exit("\n".join(failures) or 0)


main()
