"""Published models in CTranslate2's form. Each is converted on first use."""

from __future__ import annotations

import subprocess
from pathlib import Path

from bench.environments import python_with
from bench.process import ROOT
from bench.rows import Problem
from cases.models import made_once, torch_python


def converted(hub_name: str, *flags: str) -> Path:
    def make(folder: Path) -> None:
        python = python_with("ctranslate2", beside=torch_python())
        command = [str(python), "-m", "bench.ct2_convert", hub_name, str(folder), *flags]
        subprocess.run(command, check=True, cwd=ROOT)

    return made_once(f"{hub_name.rpartition('/')[2]}-ctranslate2", make)


def encoder(problem: Problem) -> Path:
    assert problem.source
    return converted(problem.source[1], *["--classifier"] * (problem.encoder == "score"))
