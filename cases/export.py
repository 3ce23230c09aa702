"""Exports a published text encoder to ONNX, with dynamic batch and length.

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


def export(hub_name: str, exporter: str, path: Path) -> None:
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
    parser.add_argument("hub_name")
    parser.add_argument("exporter", choices=["dynamo", "torchscript"])
    parser.add_argument("path", type=Path)
    args = parser.parse_args()
    export(args.hub_name, args.exporter, args.path)
