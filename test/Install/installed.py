"""What the tests of an installed Fuse share. `scripts/test-install` lays out their folder."""

import re
import subprocess
from pathlib import Path

import numpy as np

import _fuse_native

SHARED = Path(__file__).parents[1]
EXAMPLES = SHARED / "examples"
MINILM = SHARED / "model.onnx"
NATIVE = Path(_fuse_native.__file__).parent
AARCH64 = 183

_IDS = np.array([[101, 7592, 999, 102]])
FEEDS = {"input_ids": _IDS, "attention_mask": _IDS * 0 + 1, "token_type_ids": _IDS * 0}


def shell(command, status=0):
    """Returns all that it printed."""
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def read_machine(path):
    """The architecture that an ELF file is for."""
    return int.from_bytes(path.read_bytes()[18:20], "little")


def readme_blocks(language):
    text = (SHARED / "README.md").read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def readme_commands(*tools):
    lines = "".join(readme_blocks("sh")).splitlines()
    commands = [line for line in lines if line.startswith(tools)]
    assert commands
    return commands
