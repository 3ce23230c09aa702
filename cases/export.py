"""Exports a published model to ONNX, with dynamic batch and, for text, dynamic length.

`models.py` runs this file in an environment that has PyTorch.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import torch
import transformers

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


class HiddenStates(torch.nn.Module):  # type: ignore[misc]
    """Gives an encoder positional arguments and a single result."""

    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor
    ) -> torch.Tensor:
        return self.encoder(
            input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids
        ).last_hidden_state


class Logits(torch.nn.Module):  # type: ignore[misc]
    """Gives a classifier a single result."""

    def __init__(self, classifier: torch.nn.Module) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.classifier(pixel_values=pixel_values).logits


def export_image_classifier(hub_name: str, exporter: str, path: Path) -> None:
    model = Logits(transformers.AutoModelForImageClassification.from_pretrained(hub_name)).eval()
    axes = {0: "batch"}
    dynamic: dict[str, object] = (
        {"dynamic_shapes": {"pixel_values": axes}}
        if exporter == "dynamo"
        else {"dynamic_axes": {"pixel_values": axes, "logits": axes}}
    )
    torch.onnx.export(
        model,
        (torch.zeros(2, 3, 224, 224),),
        path,
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamo=exporter == "dynamo",
        **dynamic,
    )


def export_text_encoder(hub_name: str, exporter: str, path: Path) -> None:
    model = HiddenStates(transformers.AutoModel.from_pretrained(hub_name)).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(hub_name)
    # Without padding in the example, tracing would drop the attention mask.
    example = tokenizer(["A short one.", "And one with some more words."], padding=True)
    axes = {0: "batch", 1: "length"}
    dynamic: dict[str, object] = (
        {"dynamic_shapes": dict.fromkeys(INPUTS, axes)}
        if exporter == "dynamo"
        else {"dynamic_axes": dict.fromkeys([*INPUTS, "last_hidden_state"], axes)}
    )
    torch.onnx.export(
        model,
        tuple(torch.tensor(example[name]) for name in INPUTS),
        path,
        input_names=INPUTS,
        output_names=["last_hidden_state"],
        dynamo=exporter == "dynamo",
        **dynamic,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", choices=["text", "image"])
    parser.add_argument("hub_name")
    parser.add_argument("exporter", choices=["dynamo", "torchscript"])
    parser.add_argument("path", type=Path)
    args = parser.parse_args()
    export = export_text_encoder if args.input == "text" else export_image_classifier
    export(args.hub_name, args.exporter, args.path)
