"""Exports a model of transformers to ONNX, with dynamic batch and, where it can, dynamic length.

`models.py` and `tiny` run this file in an environment that has PyTorch.
"""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

Axes = Mapping[int, str]
TOKENS: Axes = {0: "batch", 1: "length"}
# How each of PyTorch's exporters is asked for. Opset 23 has operators for attention and RMS norm.
EXPORTERS: dict[str, dict[str, Any]] = {
    "dynamo": {"dynamo": True},
    "dynamo23": {"dynamo": True, "opset_version": 23},
    "torchscript": {"dynamo": False},
}


@dataclass(frozen=True)
class Signature:
    """What an export takes and gives."""

    # An example of each input, and its dynamic axes.
    inputs: dict[str, tuple[torch.Tensor, Axes]]
    outputs: dict[str, Axes]
    # Runs the model on inputs by name.
    call: Callable[..., tuple[torch.Tensor, ...]]


class Positional(torch.nn.Module):  # type: ignore[misc]
    """Gives a model the flat arguments and results that ONNX has."""

    def __init__(self, model: torch.nn.Module, signature: Signature) -> None:
        super().__init__()
        self.model, self.signature = model, signature

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        named = dict(zip(self.signature.inputs, inputs, strict=True))
        return self.signature.call(self.model, **named)


def with_result(name: str, axes: Axes, **inputs: tuple[torch.Tensor, Axes]) -> Signature:
    return Signature(inputs, {name: axes}, lambda model, **named: (model(**named)[name],))


def padded_tokens(length: int = 7, past: int = 0) -> dict[str, tuple[torch.Tensor, Axes]]:
    # Without padding in the example, tracing would drop the attention mask.
    mask = torch.ones(2, past + length, dtype=torch.int64)
    mask[0, -2:] = 0
    return {
        # They differ, so that tracing a mixture of experts meets every expert.
        "input_ids": (5 + torch.arange(2 * length).reshape(2, length), TOKENS),
        "attention_mask": (mask, {0: "batch", 1: "total"} if past else TOKENS),
    }


def text_encoder(model: torch.nn.Module) -> Signature:
    inputs = padded_tokens()
    if "token_type_ids" in inspect.signature(model.forward).parameters:
        inputs["token_type_ids"] = (torch.zeros_like(inputs["input_ids"][0]), TOKENS)
    return with_result("last_hidden_state", TOKENS, **inputs)


def mean_pooled(model: torch.nn.Module) -> Signature:
    """As sentence-transformers pools."""

    def call(model: torch.nn.Module, **named: torch.Tensor) -> tuple[torch.Tensor, ...]:
        tokens = model(**named).last_hidden_state
        mask = named["attention_mask"].unsqueeze(-1).expand(tokens.size()).to(tokens.dtype)
        return ((tokens * mask).sum(1) / mask.sum(1).clamp(min=1e-9),)

    return Signature(text_encoder(model).inputs, {"sentence_embedding": {0: "batch"}}, call)


def text_classifier(model: torch.nn.Module) -> Signature:
    return with_result("logits", {0: "batch"}, **text_encoder(model).inputs)


def decoder(model: torch.nn.Module) -> Signature:
    return Signature(
        padded_tokens(),
        {"logits": TOKENS},
        lambda model, **named: (model(**named, use_cache=False).logits,),
    )


def decoder_with_past(model: torch.nn.Module) -> Signature:
    config, past = model.config, 5
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    depth = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
    layers = [(f"{i}.key", f"{i}.value") for i in range(config.num_hidden_layers)]
    inputs, outputs = padded_tokens(past=past), {"logits": TOKENS}
    for name in (name for layer in layers for name in layer):
        inputs[f"past.{name}"] = (torch.zeros(2, heads, past, depth), {0: "batch", 2: "past"})
        outputs[f"present.{name}"] = {0: "batch", 2: "total"}

    def call(model: torch.nn.Module, **named: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache(config=config)
        for index, (key, value) in enumerate(layers):
            cache.update(named.pop(f"past.{key}"), named.pop(f"past.{value}"), index)
        logits = model(**named, past_key_values=cache, use_cache=True).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    return Signature(inputs, outputs, call)


def speech_encoder(model: torch.nn.Module) -> Signature:
    # Whisper takes just one number of frames.
    features = torch.zeros(2, model.config.num_mel_bins, 2 * model.config.max_source_positions)
    return with_result("last_hidden_state", {0: "batch"}, input_features=(features, {0: "batch"}))


def image_classifier(model: torch.nn.Module) -> Signature:
    # A table of positions fixes the size of the image.
    has_positions = any("position" in name for name, _ in model.named_parameters())
    size = (model.config.image_size,) * 2 if has_positions else (224, 192)
    axes = {0: "batch"} if has_positions else {0: "batch", 2: "height", 3: "width"}
    return with_result("logits", {0: "batch"}, pixel_values=(torch.zeros(2, 3, *size), axes))


@dataclass(frozen=True)
class Kind:
    # The class of transformers that loads it.
    loader: str
    describe: Callable[[torch.nn.Module], Signature]
    # The attribute of the loaded model that is exported, if not all of it.
    part: str = ""

    def export(self, model: torch.nn.Module, exporter: str, path: Path) -> None:
        model = model.get_submodule(self.part)
        signature = self.describe(model)
        examples, axes = zip(*signature.inputs.values(), strict=True)
        options = dict(EXPORTERS[exporter])
        if hasattr(model.config, "num_local_experts"):
            # Neither exporter takes the default, and only tracing can follow a loop over experts.
            model.set_experts_implementation("batched_mm" if options["dynamo"] else "eager")
        if options["dynamo"]:
            # PyTorch 2.13 fails on T5's default attention: "Cannot view a tensor with shape ...".
            if model.config.model_type == "t5":
                model.set_attn_implementation("eager")
            options["dynamic_shapes"] = (axes,)
        else:
            options["dynamic_axes"] = dict(zip(signature.inputs, axes, strict=True))
            options["dynamic_axes"] |= signature.outputs
        torch.onnx.export(
            Positional(model, signature).eval(),
            examples,
            path,
            input_names=list(signature.inputs),
            output_names=list(signature.outputs),
            **options,
        )


KINDS = {
    "text": Kind("AutoModelForTextEncoding", text_encoder),
    "base": Kind("AutoModel", text_encoder),
    "mean": Kind("AutoModel", mean_pooled),
    "score": Kind("AutoModelForSequenceClassification", text_classifier),
    "decoder": Kind("AutoModelForCausalLM", decoder),
    "decoder-past": Kind("AutoModelForCausalLM", decoder_with_past),
    "speech": Kind("AutoModel", speech_encoder, "encoder"),
    "image": Kind("AutoModelForImageClassification", image_classifier),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", choices=KINDS)
    parser.add_argument("hub_name")
    parser.add_argument("exporter", choices=EXPORTERS)
    parser.add_argument("path", type=Path)
    args = parser.parse_args()
    kind = KINDS[args.input]
    loader = getattr(transformers, kind.loader)
    kind.export(loader.from_pretrained(args.hub_name, dtype="float32"), args.exporter, args.path)
