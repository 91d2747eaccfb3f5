"""Draw panels of bars, given as JSON on stdin: `python -m benchmarks.plot FILE`."""

import json
import sys
from statistics import median

import matplotlib
from matplotlib.figure import Figure

OURS, PEER = "#2563eb", "#9ca3af"


def colour(label: str) -> str:
    return OURS if label.startswith("qwp") else PEER


def draw(path: str, panels: dict[str, dict[str, list[float]]]) -> None:
    """A bar is the median of its values, and its whisker their range."""
    height = 0.9 + 0.3 * max(map(len, panels.values()))
    figure = Figure(figsize=(10, height), layout="constrained")
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (heading, bars) in zip(row, panels.items(), strict=True):
        middles = [median(values) for values in bars.values()]
        below = [median(values) - min(values) for values in bars.values()]
        above = [max(values) - median(values) for values in bars.values()]
        drawn = axes.barh(list(bars), middles, xerr=[below, above], color=list(map(colour, bars)))
        labels = [f"{middle:,.{int(middle < 100)}f}" for middle in middles]
        axes.bar_label(drawn, labels, padding=4)
        axes.set_title(heading, loc="left", fontsize=11, fontweight="bold")
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.set_xticks([])
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    # The same figures give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "qwp"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    draw(sys.argv[1], json.load(sys.stdin))
