"""Writes a race's page, its chart and the README's table. `python -m bench.publish FILE`"""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from bench import tables
from bench.chart import chart
from bench.figures import Figures
from bench.groups import GROUPS, NAMES, PUBLISHED
from bench.peers import TITLES
from bench.process import ROOT
from bench.tables import Rows

RESULTS = ROOT / "bench" / "results" / "race.json"
README = ROOT / "README.md"
HEADLINE = re.compile(r"(<!-- The race writes from here\. -->\n).*?(<!-- To here\. -->)", re.DOTALL)


def describe_machine(figures: Figures) -> str:
    features = ", ".join(figures.machine.get("features", []))
    return f"{figures.options['threads']} threads of {figures.machine['cpu']} ({features})"


def describe_setup(figures: Figures, rows: Rows) -> str:
    runs, versions = figures.runs.values(), []
    for peer in tables.peers_in(rows):
        found = {results[peer].facts.get("version") for results in rows.values() if peer in results}
        if peer == "fuse":
            found = {run["commit"] for run in runs}
        versions.append(f"{TITLES[peer]} {' and '.join(sorted(filter(None, found)))}".strip())
    dates = " and ".join(sorted({run["date"] for run in runs}))
    minutes = sum(run.get("seconds", 0) for run in runs) / 60
    return (
        f"{len(rows)} rows in {minutes:.1f} minutes on {dates}, with {describe_machine(figures)}.\n"
        f"{', '.join(versions)}."
    )


def times_sections(rows: Rows) -> str:
    """A table for each run of groups that have the same peers."""
    groups = {**GROUPS, "Other rows": [name for name in rows if name not in PUBLISHED]}
    sections: list[tuple[list[str], Rows]] = []
    for group, names in groups.items():
        if not (own := {name: rows[name] for name in names if name in rows}):
            continue
        if sections and tables.peers_in(sections[-1][1]) == tables.peers_in(own):
            titles, earlier = sections.pop()
            sections.append(([*titles, group], {**earlier, **own}))
        else:
            sections.append(([group], own))
    return "\n\n".join(
        f"### {'; '.join(titles)}\n\n{tables.times_table(own)}" for titles, own in sections
    )


def page(figures: Figures, rows: Rows, path: Path, folder: Path) -> str:
    link = os.path.relpath(path, folder)
    controls = tables.controls_table(rows)
    padding = f"## What padding costs Fuse\n\n{controls}\n\n" if controls else ""
    return f"""# The race

<!-- Generated from {path.name} by `scripts/bench --publish`. -->

{describe_setup(figures, rows)}
[The benchmark's page](benchmark.md) explains the rows and the method, and [{path.name}]({link}) has
every figure.

![Fuse's speedup over each peer, row by row]({path.stem}.svg)

Fuse's speedup, as geometric means:

{tables.summary_table(rows)}

## Milliseconds

{times_sections(rows)}

{padding}## Remarks

{tables.remarks_table(rows) or "None."}

## Limits, and where the time goes

{tables.limits_table(rows)}

## Compile time and peak memory

{tables.facts_table(rows, tables.format_cost)}

## Accuracy

The largest difference from ONNX Runtime. For int8 and bf16, the RMS distance from the f32 model,
and then ONNX Runtime's. For generated text, the tokens that are the same as ONNX Runtime's.

{tables.facts_table(rows, tables.format_error)}
"""


def read_readme(path: Path) -> str:
    if not HEADLINE.search(text := path.read_text()):
        marks = "'<!-- The race writes from here. -->' and '<!-- To here. -->'"
        raise SystemExit(f"{path} has no place for the race's table; add the lines {marks}")
    return text


def write_headline(figures: Figures, rows: Rows, path: Path) -> None:
    text = f"""Fuse's speedup on {describe_machine(figures)},
as geometric means over the rows of [the race](docs/race.md):

{tables.summary_table(rows)}

"""
    path.write_text(HEADLINE.sub(lambda found: found[1] + text + found[2], read_readme(path)))


def publish(path: Path) -> None:
    """Into docs/ and the README for the project's own results, and beside any others."""
    path = path.resolve()
    folder = ROOT / "docs" if path == RESULTS else path.parent
    figures = Figures.read(path)
    order = [*PUBLISHED, *NAMES, *figures.rows]
    rows = {name: figures.rows[name] for name in order if name in figures.rows}
    if not all("fuse" in results for results in rows.values()):
        raise SystemExit(f"{path} is not from a race against peers")
    (folder / f"{path.stem}.md").write_text(page(figures, rows, path, folder))
    (folder / f"{path.stem}.svg").write_text(chart(rows))
    if path == RESULTS:
        write_headline(figures, rows, README)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    publish(Path(sys.argv[1]))
