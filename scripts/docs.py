"""Regenerates the parts of the docs that come from the code. `--check` only compares.

Those are docs/reference, and each code block that follows a line `<!-- output of: COMMAND -->`.
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
EXAMPLE = re.compile(r"(<!-- output of: (.*?) -->\n```\w*\n)(.*?)(^```)", re.DOTALL | re.MULTILINE)


def run(command: str) -> str:
    path = os.pathsep.join([str(BUILD / "bin"), str(ROOT / ".venv" / "bin"), os.environ["PATH"]])
    return subprocess.check_output(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=ROOT,
        env={**os.environ, "PATH": path},
        text=True,
    )


def pages() -> Iterator[tuple[Path, str]]:
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        yield (
            page,
            EXAMPLE.sub(lambda m: f"{m[1]}{run(m[2]).rstrip()}\n{m[4]}", page.read_text()),
        )
    subprocess.run(["cmake", "--build", BUILD, "--target", "fuse-reference"], check=True)
    for generated in sorted((BUILD / "reference").glob("*.md")):
        text = generated.read_text().replace("[TOC]\n", "")
        yield ROOT / "docs" / "reference" / generated.name, re.sub(r"\n{3,}", "\n\n", text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    stale = [
        (page, text) for page, text in pages() if not page.exists() or page.read_text() != text
    ]
    for page, text in stale:
        if check:
            print(f"{page.relative_to(ROOT)} is stale: run .venv/bin/python scripts/docs.py")
        else:
            page.write_text(text)
    return int(check and bool(stale))


if __name__ == "__main__":
    sys.exit(main())
