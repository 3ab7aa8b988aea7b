"""Measures logitbox beside llama-server and Ollama, and prints a Markdown table per model."""

import argparse
import os
import subprocess
from pathlib import Path

from . import embeddings
from .method import Setup
from .report import HEADER, Row, chart
from .servers import LOGITBOX
from .suites import SUITES

MODELS = {size: f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")}
CHOICES = [*MODELS, "MiniLM"]
# The other suites' ratios go past 100, and would dwarf these.
CHARTED = ("generation", "prompts", "drafts")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--llama-server", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--ollama", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--models", nargs="+", choices=CHOICES, default=CHOICES)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5, help="after one to warm up")
    parser.add_argument("--chart", type=Path, help="write an SVG here")
    options = parser.parse_args()

    version = [options.llama_server, "--version"]
    peer = subprocess.check_output(version, stderr=subprocess.STDOUT, text=True)
    print(f"{options.threads} threads; llama-server {' '.join(peer.split())}")
    results: dict[str, list[Row]] = {}

    def setup_for(name: str) -> Setup:
        model = subprocess.check_output([LOGITBOX, "pull", name], text=True).strip()
        return Setup(options.llama_server, Path(model), options.threads, options.rounds)

    if "MiniLM" in options.models:
        print(f"\n### MiniLM\n\n{HEADER}", flush=True)
        for file_type in ("F16", "Q8_0"):
            setup = setup_for(f"{embeddings.MODEL}:{file_type}")
            print(embeddings.measure(setup, options.ollama, file_type).markdown(), flush=True)
    for size in (size for size in options.models if size in MODELS):
        setup = setup_for(MODELS[size])
        rows = results[f"SmolLM2-{size}"] = []
        print(f"\n### SmolLM2-{size}\n\n{HEADER}", flush=True)
        for name in options.suites:
            for row in SUITES[name](setup):
                if name in CHARTED:
                    rows.append(row)
                print(row.markdown(), flush=True)
    if options.chart:
        options.chart.write_text(chart(results))


main()
