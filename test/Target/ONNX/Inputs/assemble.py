"""Assembles models from ONNX's text syntax: `assemble.py TEST FOLDER`.

Each part of the test that starts with `#--- NAME` becomes `FOLDER/NAME.onnx`.
"""

import re
import shutil
import sys
from pathlib import Path

import onnx

test, folder = map(Path, sys.argv[1:])
shutil.rmtree(folder, ignore_errors=True)
folder.mkdir(parents=True)
parts = re.split(r"^#--- (\w+)$", test.read_text(), flags=re.MULTILINE)
for name, text in zip(parts[1::2], parts[2::2], strict=True):
    onnx.save(onnx.parser.parse_model(text), folder / f"{name}.onnx")
