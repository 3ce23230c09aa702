"""Converts a model of the hub for CTranslate2. It runs where PyTorch is."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

# First, since CTranslate2 would load a libstdc++ that is too old for conda-forge's PyTorch.
import torch  # noqa: F401
import transformers
from ctranslate2.converters import TransformersConverter

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hub_name")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--classifier", action="store_true", help="keep the layer that it drops")
    args = parser.parse_args()
    TransformersConverter(args.hub_name).convert(str(args.folder), force=True)
    if args.classifier:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(args.hub_name)
        layer = {name: x.numpy() for name, x in model.classifier.state_dict().items()}
        np.savez(args.folder / "classifier.npz", **layer)
