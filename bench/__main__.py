"""Measures logitbox beside llama-server and Ollama, and prints a Markdown table per model."""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from . import embeddings, experts, speed, suites
from .dialects import dialects
from .inside import distribution, python_loop, scoring, scoring_memory
from .method import Setup
from .plugin_costs import plugin_costs, samplers
from .report import HEADER, Row, chart
from .servers import check_peer, pulled

Suite = Callable[[Setup], Iterator[Row]]
SMOL = "HuggingFaceTB/SmolLM2-{}-Instruct"
MAIN, EXPERTS = "1.7B:Q4_K_M", "experts"
ONLY_MAIN: list[Suite] = [speed.long_context, speed.beside_ollama, speed.start_up, speed.perplexity]
PLUGINS: list[Suite] = [plugin_costs, suites.drafts, suites.slow_plugin, suites.busy_machine]
INSIDE: list[Suite] = [scoring, distribution, python_loop, scoring_memory]

# Each model's source, and the suites that run on it.
PLAN: dict[str, tuple[str, list[Suite]]] = {
    MAIN: (SMOL.format("1.7B") + ":Q4_K_M", [speed.speed, *ONLY_MAIN, speed.portable]),
    **{
        f"1.7B:{kind}": (f"{SMOL.format('1.7B')}:{kind}", [speed.speed])
        for kind in ("Q4_0", "Q5_K_M", "Q6_K", "Q8_0")
    },
    "3B:Q4_K_M": ("HuggingFaceTB/SmolLM3-3B:Q4_K_M", [speed.speed]),
    EXPERTS: (SMOL.format("135M"), [speed.speed, speed.beside_inexact]),
    **{
        f"360M:{kind}": (f"{SMOL.format('360M')}:{kind}", [speed.beside_inexact])
        for kind in ("F16", "Q4_K_M")
    },
    "360M": (SMOL.format("360M"), [speed.speed, *PLUGINS, *INSIDE]),
    "135M": (SMOL.format("135M"), [speed.speed, samplers, dialects, suites.growth]),
    **{
        f"MiniLM:{kind}": (f"{embeddings.MODEL}:{kind}", [embeddings.texts])
        for kind in ("F16", "Q8_0")
    },
}
SUITES = sorted({suite.__name__ for _, planned in PLAN.values() for suite in planned})


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--llama-server", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--ollama", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--quick", action="store_true", help=f"only {MAIN}'s speed and start")
    parser.add_argument("--models", nargs="+", choices=PLAN, default=list(PLAN))
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="after one to warm up")
    parser.add_argument("--portable", type=Path, help="a binary from scripts/package, to compare")
    parser.add_argument("--chart", type=Path, help="write an SVG here")
    options = parser.parse_args()
    if options.quick:
        options.models, options.suites = [MAIN], ["speed", "start_up"]

    print(f"{options.threads} threads; llama-server has {check_peer(options.llama_server)}")
    charted: dict[str, list[Row]] = {}
    for name in options.models:
        source, planned = PLAN[name]
        model = pulled(source)
        print(f"\n### {name}\n\n{HEADER}", flush=True)
        with tempfile.NamedTemporaryFile(suffix=".gguf") as made:
            if name == EXPERTS:
                experts.write(Path(made.name), model, experts.LARGE)
                model = Path(made.name)
            setup = Setup(
                options.llama_server,
                model,
                options.threads,
                options.rounds,
                options.ollama,
                options.portable,
            )
            for suite in (suite for suite in planned if suite.__name__ in options.suites):
                for row in suite(setup):
                    print(row.markdown(), flush=True)
                    if suite in (speed.speed, speed.long_context) and name.endswith("Q4_K_M"):
                        charted.setdefault(source.split("/")[1], []).append(row)
    if options.chart:
        options.chart.write_text(chart(charted))


main()
