"""The IR on the architecture page is what the compiler prints, and its strategy can be edited."""

import os
import platform
import re
import subprocess
from pathlib import Path

import pytest

from cases.programs import BIN

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "architecture.md").read_text()
EXCERPTS = dict(re.findall(r"^### `(\w+)`.*?^```mlir\n(.*?)^```", PAGE, re.S | re.M))
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")


def shell(script, folder=ROOT):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.check_output(["bash", "-ec", script], cwd=folder, env=environment, text=True)


def without_names(text):
    return re.sub(r"\s+", "", re.sub(r"%(?!c\d)\w+", "%", text))


@pytest.mark.parametrize(
    "stage", ["normalize", "fuse", "strategy", "linalg", "tile", "vectorize", "bufferize", "llvm"]
)
def test_excerpt(stage):
    command = re.search(r"^fuse-opt .*stop-after=", PAGE, re.M)[0]
    rest = without_names(shell(f"{command}{stage}'"))
    for fragment in without_names(EXCERPTS[stage]).split("…"):
        assert fragment in rest
        rest = rest[rest.index(fragment) + len(fragment) :]


def test_editing_a_strategy(tmp_path):
    page = (ROOT / "docs" / "pipeline.md").read_text()
    script = re.search(r"^## Editing a strategy.*?^```sh\n(.*?)^```", page, re.S | re.M)[1]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    shell(script, tmp_path)
    assert "tile = [4, 16]" in (tmp_path / "plan.mlir").read_text()
