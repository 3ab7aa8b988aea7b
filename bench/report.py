"""Measured rows, as a Markdown table and as a chart."""

from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from statistics import median


@dataclass(frozen=True)
class Target:
    text: str
    holds: Callable[[float], bool]


def at_least(bound: float) -> Target:
    return Target(f"≥ {bound:g}", lambda value: value >= bound)


def at_most(bound: float) -> Target:
    return Target(f"≤ {bound:g}", lambda value: value <= bound)


@dataclass(frozen=True)
class Row:
    """`ours[i]` and `other[i]` were measured one right after the other."""

    work: str
    ours: list[float]
    other: list[float]
    other_name: str
    target: Target | None = None
    # "×" for the ratio, "%" for it in percent, or the unit of the difference.
    comparison: str = "×"
    higher_is_better: bool = True

    def results(self) -> list[float]:
        pairs = zip(self.ours, self.other, strict=True)
        if self.comparison in ("×", "%"):
            return [(100 if self.comparison == "%" else 1) * a / b for a, b in pairs]
        return [a - b for a, b in pairs]

    def markdown(self) -> str:
        verdict = ""
        if self.target:
            met = self.target.holds(median(self.results()))
            verdict = f"{self.target.text}{'' if met else ', **missed**'}"
        other = f"{spread(self.other)}, {self.other_name}"
        result = spread(self.results(), self.comparison)
        return f"| {self.work} | {spread(self.ours)} | {other} | {result} | {verdict} |"


HEADER = "| Work | logitbox | Compared with | Result | Target |\n|---|---|---|---|---|"


def spread(values: list[float], unit: str = "") -> str:
    """The median, then the lowest and the highest."""
    digits = 0 if abs(median(values)) >= 100 else 1 if abs(median(values)) >= 10 else 2
    middle = f"{median(values):.{digits}f}{unit if len(unit) < 2 and unit != 's' else ' ' + unit}"
    if len(values) == 1:
        return middle
    return f"{middle} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def chart(rows_by_model: dict[str, list[Row]]) -> str:
    """An SVG with one bar per row that times logitbox against llama-server."""
    bars: list[tuple[str, float | None]] = []
    for model, rows in rows_by_model.items():
        bars.append((model, None))
        for row in rows:
            if row.other_name == "llama-server" and row.comparison == "×":
                ratio = median(row.results())
                bars.append((row.work, ratio if row.higher_is_better else 1 / ratio))
    left, top, step = 400, 56, 24
    scale = 340 / max([1, *(speed or 0 for _, speed in bars)])
    height = top + step * len(bars) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {height}">',
        '<g font-family="sans-serif" font-size="13" fill="#1f2328">',
        f'<rect width="800" height="{height}" fill="#fff"/>',
        '<text x="12" y="24" font-size="16">How many times as fast as llama-server</text>',
        f'<text x="{left + scale:.0f}" y="{top - 8}" text-anchor="middle">llama-server</text>',
        f'<path d="M{left + scale:.0f} {top}V{height - 8}" stroke="#59636e"/>',
    ]
    for index, (label, speed) in enumerate(bars):
        y = top + step * index
        weight = "bold" if speed is None else "normal"
        parts.append(f'<text x="12" y="{y + 14}" font-weight="{weight}">{escape(label)}</text>')
        if speed is not None:
            width, end = speed * scale, left + max(speed, 1) * scale + 6
            parts.append(f'<path d="M{left} {y + 2}h{width:.0f}v16H{left}z" fill="#2f6fb7"/>')
            parts.append(f'<text x="{end:.0f}" y="{y + 14}">{speed:.2f}×</text>')
    return "\n".join([*parts, "</g></svg>\n"])
