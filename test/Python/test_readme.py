"""The README's commands run. `scripts/test-install` runs them from the wheel, on a real model."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from cases.programs import BIN

ROOT = Path(__file__).parents[2]
COMMANDS = re.findall(r"^fuse-.*", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)


def test_each_tool_is_shown():
    shown = {command.split()[0] for command in COMMANDS}
    assert shown == {"fuse-compile", "fuse-opt", "fuse-run", "fuse-translate"}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[0])
def test_command(command, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "model.onnx").write_bytes((ROOT / "cases/tiny/bert.dynamo.onnx").read_bytes())
    variables = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=tmp_path,
        env=variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
