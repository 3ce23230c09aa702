"""The Markdown tables of a race."""

from __future__ import annotations

import html
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence

from bench import offload
from bench.figures import format_ratio, format_share, format_time, remarks, speedup, speedups
from bench.groups import GROUPS
from bench.peers import CONTROLS, REFERENCE, TITLES
from bench.race import Result

Results = Mapping[str, Result]
Rows = Mapping[str, Results]
# A kind of kernel is listed from this share of a row's time.
NOTABLE = 0.02


def table(titles: Sequence[str], lines: Iterable[Sequence[str]], align: str = "--:") -> str:
    rule = ["---", *[align] * (len(titles) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (titles, rule, *lines))


def peers_in(rows: Rows) -> list[str]:
    present = {peer for results in rows.values() for peer in results}
    return [peer for peer in TITLES if peer in present and peer not in CONTROLS]


def times_table(rows: Rows) -> str:
    peers, lines = peers_in(rows), []
    for name, results in rows.items():
        ratios = speedups(results)
        over = (ratios.get(REFERENCE), min(ratios.values(), default=None))
        times = [format_time(results.get(peer)) for peer in peers]
        lines.append([f"`{name}`", *times, *map(format_ratio, over), format_share(results["fuse"])])
    return table(
        ["Row", *map(TITLES.__getitem__, peers), "Over ORT", "Over best", "Of limit"], lines
    )


def controls_table(rows: Rows) -> str:
    lines = [
        [f"`{name}`", *(format_ratio(speedup(results["fuse"], results.get(x))) for x in CONTROLS)]
        for name, results in rows.items()
        if results.keys() & CONTROLS.keys()
    ]
    return table(["Time over Fuse's", *map(TITLES.__getitem__, CONTROLS)], lines) if lines else ""


def summary_table(rows: Rows) -> str:
    """A row in which Fuse failed counts as lost."""
    lines = []
    for group, names in GROUPS.items():
        if not (raced := [rows[name] for name in names if name in rows]):
            continue
        timed = [ratios for results in raced if (ratios := speedups(results))]
        best = [min(ratios.values()) for ratios in timed]
        columns = ([ratios[REFERENCE] for ratios in timed if REFERENCE in ratios], best)
        means = [format_ratio(statistics.geometric_mean(c) if c else None) for c in columns]
        lost = sum(ratio < 1 for ratio in best) + sum(bool(x["fuse"].error) for x in raced)
        lines.append([group, *means, f"{lost} of {len(raced)}"])
    return table(["Rows", "Over ONNX Runtime", "Over the fastest peer", "Lost"], lines)


def facts_table(rows: Rows, cell: Callable[[Result], str]) -> str:
    """Without the rows and the peers that have no such fact."""
    filled = {
        name: having
        for name, results in rows.items()
        if (having := {peer: result for peer, result in results.items() if cell(result)})
    }
    peers = peers_in(filled)
    lines = (
        [f"`{name}`", *(cell(results[peer]) if peer in results else "" for peer in peers)]
        for name, results in filled.items()
    )
    return table(["Row", *map(TITLES.__getitem__, peers)], lines) if filled else ""


def format_cost(result: Result) -> str:
    if "compile_seconds" not in result.facts:
        return ""
    return f"{result.facts['compile_seconds']:.1f} s, {result.facts['peak_bytes'] / 1e6:.0f} MB"


def format_error(result: Result) -> str:
    facts = result.facts
    if "same_tokens" in facts:
        return "{} of {}".format(*facts["same_tokens"])
    if "distance" in facts:
        return f"{facts['distance']:.3g} / {facts['reference_distance']:.3g}"
    return f"{facts['error']:.1e}" if "error" in facts else ""


def format_kinds(fuse: Result) -> str:
    seconds = fuse.facts.get("kind_seconds", {})
    shares = {kind: own / sum(seconds.values()) for kind, own in seconds.items() if own}
    largest = sorted(shares, key=shares.__getitem__, reverse=True)
    return ", ".join(f"{kind} {shares[kind]:.0%}" for kind in largest if shares[kind] >= NOTABLE)


def limits_table(rows: Rows) -> str:
    kinds, lines = ("f32", "int8", "bf16", "memory"), []
    for name, results in rows.items():
        if limit := results["fuse"].facts.get("limit"):
            rates = [f"{limit['rates'][k] / 1e9:.0f}" if k in limit["rates"] else "" for k in kinds]
            milliseconds = f"{1e3 * limit['seconds']:.4g}"
            lines.append([f"`{name}`", milliseconds, *rates, format_kinds(results["fuse"])])
    rates = ["f32 Gop/s", "int8 Gop/s", "bf16 Gop/s", "GB/s"]
    return table(["Row", "Limit ms", *rates, "Fuse's time by kind of kernel"], lines)


def remarks_table(rows: Rows) -> str:
    alike: dict[tuple[str, str], list[str]] = {}
    for name, results in rows.items():
        for remark in remarks(results).items():
            alike.setdefault(remark, []).append(f"`{name}`")
    lines = (
        [
            TITLES.get(peer, peer),
            ", ".join(names),
            html.escape(" ".join(text.split()), quote=False).replace("|", "\\|"),
        ]
        for (peer, text), names in alike.items()
    )
    return table(["Peer", "Rows", "Remark"], lines, "---") if alike else ""


def backends_table(rows: Rows) -> str:
    lines = []
    for name, results in rows.items():
        *fixed, auto = (results[variant] for variant in offload.VARIANTS)
        cells = [f"`{name}`"]
        for result in fixed:
            cells += [format_time(result), str(len(result.facts.get("backends", ())))]
        offloaded = auto.facts.get("backends", []).count("onednn")
        lines.append([*cells, format_time(auto), str(offloaded), offload.format_regret(results)])
    return table(["Row", *offload.TITLES, "offloaded", "over best"], lines)
