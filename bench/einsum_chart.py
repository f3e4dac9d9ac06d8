"""Draws the results that einsum.py writes to standard input, into the SVG file named."""

import json
import statistics
import sys

import matplotlib.pyplot as plt


def main() -> None:
    """One panel for each file of cases, and one bar for each case."""
    suites = json.load(sys.stdin)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "einloom", "font.size": 8})
    height = 0.9 + 0.16 * max(map(len, suites.values()))
    figure, panels = plt.subplots(
        1, len(suites), figsize=(4.5 * len(suites), height), squeeze=False, layout="constrained"
    )
    for panel, (title, rows) in zip(panels[0], suites.items(), strict=True):
        bars = sorted((row["best"] / row["own"], row["case"].split()[0]) for row in rows)
        ratios, labels = zip(*bars, strict=True)
        drawn = panel.barh(range(len(bars)), ratios, tick_label=labels, color="#2b7bba")
        panel.bar_label(drawn, fmt="%.1f", padding=2)
        panel.axvline(1, color="#d1495b", linewidth=1)
        panel.set_title(f"{title}: geometric mean {statistics.geometric_mean(ratios):.1f}x")
        panel.set_xlabel("speed of el.einsum over the fastest peer's, which is the red line")
        panel.margins(x=0.08, y=0.01)
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
