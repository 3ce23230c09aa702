"""A register tile's inner loop must keep its sums in registers: one spill halves its speed."""

import platform
import re
import subprocess
from pathlib import Path

import onnx
import pytest

from cases.programs import BIN
from cases.workloads import workload

ROOT = Path(__file__).parents[2]
INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(.*)$", re.MULTILINE)


def inner_loops(assembly):
    """The instructions of each block that jumps back to its own start."""
    block = []
    for address, text in INSTRUCTION.findall(assembly):
        block.append((int(address, 16), text))
        if jump := re.match(r"j\w+ +([0-9a-f]+)", text):
            if block[0][0] <= (start := int(jump[1], 16)) < block[-1][0]:
                yield [text for at, text in block if at >= start]
            block = []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 assembly")
@pytest.mark.parametrize("cpu", ["x86-64-v3", "x86-64-v4", "znver5"])
@pytest.mark.parametrize("name", ["encoder_layer", "dense_gelu_f32", "attention_1x2048"])
def test_tiles_do_not_spill(name, cpu, tmp_path):
    source = ROOT / "examples" / "encoder_layer.mlir"
    if name != "encoder_layer":
        source = tmp_path / "model.onnx"
        onnx.save(workload(name).model(), source)
    translate = [BIN / "fuse-translate", "--emit-object", "--offload=none"]
    subprocess.run([*translate, f"--cpu={cpu}", source, "-o", tmp_path / "model.o"], check=True)
    dump = ["objdump", "-d", "--no-show-raw-insn", tmp_path / "model.o"]
    loops = inner_loops(subprocess.check_output(dump, text=True))
    tiles = [
        loop for loop in loops if 32 <= sum("vfmadd231" in text for text in loop) > len(loop) / 3
    ]
    assert tiles
    for loop in tiles:
        assert not [text for text in loop if re.match(r"vmov\w+ +%[yz]mm\d+,.*%r[sb]p", text)]
