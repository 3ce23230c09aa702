"""The chart of a race, as SVG."""

from __future__ import annotations

import html
import math

from bench.figures import speedups
from bench.peers import RIVAL_TITLES, TITLES
from bench.tables import Rows, peers_in

# Okabe and Ito's palette, which colour-blind readers can tell apart, with a grey and a brown.
COLOURS = (
    "#0072b2", "#56b4e9", "#009e73", "#e69f00", "#cc79a7",
    "#999999", "#f0e442", "#663300", "#d55e00", "#000000",
)  # fmt: skip
CHART_LEFT, CHART_WIDTH, CHART_TOP, ROW_HEIGHT, LEGEND_STEP = 200, 820, 76, 18, 104


def chart(rows: Rows) -> str:
    """A dot for each peer in each row, on a logarithmic axis."""
    ratios = {name: speedups(results) for name, results in rows.items()}
    powers = [math.log2(ratio) for row in ratios.values() for ratio in row.values()]
    low, high = math.floor(min([-1, *powers])), math.ceil(max([1, *powers]))
    bottom, colours = (
        CHART_TOP + ROW_HEIGHT * len(rows),
        dict(zip(RIVAL_TITLES, COLOURS, strict=True)),
    )

    def place(power: float) -> float:
        return round(CHART_LEFT + CHART_WIDTH * (power - low) / (high - low), 1)

    def text(x: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}">{html.escape(words)}</text>'

    def dot(x: float, y: float, peer: str) -> str:
        return f'<circle cx="{x}" cy="{y}" r="5" fill="{colours[peer]}" fill-opacity="0.85"/>'

    parts = [text(10, 14, "A peer's time over Fuse's. To the right of 1, Fuse is faster.")]
    for index, peer in enumerate(peer for peer in peers_in(rows) if peer in colours):
        parts += [
            dot(15 + LEGEND_STEP * index, 36, peer),
            text(25 + LEGEND_STEP * index, 36, TITLES[peer]),
        ]
    for power in range(low, high + 1):
        x, colour = place(power), "#ccc" if power else "#000"
        parts.append(f'<path d="M{x} {CHART_TOP - 8}V{bottom - 8}" stroke="{colour}"/>')
        parts.append(text(x, CHART_TOP - 18, f"{2.0**power:g}", "middle"))
    for index, (name, row) in enumerate(ratios.items()):
        y = CHART_TOP + ROW_HEIGHT * index
        parts.append(f'<path d="M{CHART_LEFT} {y}h{CHART_WIDTH}" stroke="#eee"/>')
        parts.append(text(CHART_LEFT - 12, y, name if row else f"{name} (failed)", "end"))
        parts += [dot(place(math.log2(ratio)), y, peer) for peer, ratio in row.items()]
    size = f'width="{CHART_LEFT + CHART_WIDTH + 30}" height="{bottom + 4}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif"',
            ' font-size="12"><rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
