"""Measures logitbox beside llama-server, and prints a Markdown table per model."""

import argparse
import os
import subprocess
from pathlib import Path

from .method import Setup
from .report import HEADER, Row, chart
from .servers import LOGITBOX
from .suites import SUITES

MODELS = {size: f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")}
# The other suites' ratios go past 100, and would dwarf these.
CHARTED = ("generation", "prompts", "drafts")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--llama-server", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5, help="after one to warm up")
    parser.add_argument("--chart", type=Path, help="write an SVG here")
    options = parser.parse_args()

    version = [options.llama_server, "--version"]
    peer = subprocess.check_output(version, stderr=subprocess.STDOUT, text=True)
    print(f"{options.threads} threads; llama-server {' '.join(peer.split())}")
    results: dict[str, list[Row]] = {}
    for size in options.models:
        model = subprocess.check_output([LOGITBOX, "pull", MODELS[size]], text=True).strip()
        setup = Setup(options.llama_server, Path(model), options.threads, options.rounds)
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
