"""Prints the ONNX file for a path or a hub name. `python -m bench.locate NAME`"""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

from cases.models import MODELS


def locate(name: str) -> Path:
    if Path(name).exists() or name.endswith(".onnx"):
        return Path(name)
    for model in MODELS.values():
        if name in (model.name, model.hub_name):
            return model.path()
    reason = None
    for file in ("onnx/model.onnx", "model.onnx"):
        try:
            path = hf_hub_download(name, file)
        except Exception as error:  # The hub's errors have no common base.
            reason = error
            continue
        # If the model needs this and it is missing, the importer says so.
        with contextlib.suppress(Exception):
            hf_hub_download(name, file + "_data")
        return Path(path)
    raise SystemExit(f"'{name}' is no file, and the hub gave no ONNX model for it: {reason}")


if __name__ == "__main__":
    print(locate(sys.argv[1]))
