"""Writes the exports in `tiny/`: two layers of each architecture, with random weights.

Run it as `python -m cases.export_tiny [NAME...]` in an environment that has PyTorch.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from typing import Any

import onnx
import torch
import transformers

from cases.export import KINDS
from cases.export_genai import export_with_genai

FOLDER = Path(__file__).with_name("tiny")
PUBLISHED = FOLDER / "published"

# No size divides a vector or a tile.
WIDTH, HEADS, INNER, LAYERS, WORDS, POSITIONS = 30, 3, 37, 2, 53, 211
LAYER = {
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
}
TEXT = {"vocab_size": WORDS, "max_position_embeddings": POSITIONS}
DECODER = TEXT | {"bos_token_id": 1, "eos_token_id": 2}
GPT2 = DECODER | {"n_embd": WIDTH, "n_head": HEADS, "n_inner": INNER, "n_layer": LAYERS}
LLAMA = DECODER | LAYER | {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 10}
MIXTRAL = LLAMA | {"num_local_experts": 3, "num_experts_per_tok": 2}
DEBERTA = {
    "relative_attention": True,
    "position_buckets": 12,
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
}
T5 = {"d_model": WIDTH, "d_kv": 7, "d_ff": INNER, "num_layers": LAYERS, "num_heads": HEADS}
WHISPER = {
    "d_model": WIDTH,
    "encoder_layers": LAYERS,
    "encoder_attention_heads": HEADS,
    "encoder_ffn_dim": INNER,
    "decoder_layers": 0,
    "num_mel_bins": 11,
    "max_source_positions": 19,
}
SEGFORMER = {
    "num_encoder_blocks": 2,
    "depths": [1, 1],
    "sr_ratios": [2, 1],
    "hidden_sizes": [10, 21],
    "patch_sizes": [7, 3],
    "strides": [4, 2],
    "num_attention_heads": [1, 3],
    "mlp_ratios": [3, 2],
}
RESNET = {"embedding_size": 10, "hidden_sizes": [20, 44], "depths": [2, 1]}
CLASSES = {"num_labels": 5}

# The kind of export, the type of model, and its configuration.
ARCHITECTURES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "bert": ("text", "bert", TEXT | LAYER),
    "distilbert": (
        "text",
        "distilbert",
        TEXT | {"dim": WIDTH, "n_heads": HEADS, "hidden_dim": INNER, "n_layers": LAYERS},
    ),
    "roberta": ("text", "roberta", TEXT | LAYER),
    "mpnet": ("base", "mpnet", TEXT | LAYER),
    "gpt2": ("decoder", "gpt2", GPT2),
    "gpt2-past": ("decoder-past", "gpt2", GPT2),
    "llama": ("decoder", "llama", LLAMA),
    "llama-past": ("decoder-past", "llama", LLAMA),
    "t5": ("text", "t5", T5 | {"vocab_size": WORDS, "feed_forward_proj": "gated-gelu"}),
    "whisper": ("speech", "whisper", WHISPER),
    "vit": ("image", "vit", LAYER | CLASSES | {"image_size": 15, "patch_size": 5}),
    "segformer": ("image", "segformer", SEGFORMER | CLASSES),
    "resnet": ("image", "resnet", RESNET | CLASSES),
}
# These have kernels that the others must not: products with positions, and a router's softmax.
UNUSUAL: dict[str, tuple[str, str, dict[str, Any]]] = {
    "deberta-v2": ("base", "deberta-v2", TEXT | LAYER | DEBERTA),
    "mixtral": ("decoder", "mixtral", MIXTRAL),
}
AT_OPSET_23 = ("bert", "llama-past")
# ONNX Runtime's GroupQueryAttention rotates only heads whose depth 16 divides.
GENAI = "llama-genai"
GENAI_LLAMA = LLAMA | {"hidden_size": 96, "head_dim": 16, "tie_word_embeddings": True}


def randomize(model: torch.nn.Module) -> None:
    """A fresh model has zero biases, unit scales and even attention, which all hide faults."""
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if tensor.ndim > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5)
        elif name.endswith(("weight", "running_var")):
            tensor.uniform_(0.5, 1.5)
        else:
            tensor.normal_(0, 0.3)


def strip(graph: onnx.GraphProto) -> None:
    """Drops the exporter's notes, which are most of the file and hold paths of its machine."""
    del graph.value_info[:]
    parts: list[Any] = [graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                strip(attribute.g)


def keep(source: Path, target: Path) -> None:
    model = onnx.load(source)
    model.ClearField("doc_string")
    model.ClearField("metadata_props")
    strip(model.graph)
    onnx.save(model, target)


def build(kind: str, model_type: str, settings: dict[str, Any]) -> torch.nn.Module:
    config = transformers.AutoConfig.for_model(model_type, **settings)
    model = getattr(transformers, KINDS[kind].loader).from_config(config)
    randomize(model)
    return model


def export(name: str, exporter: str) -> None:
    architecture = (ARCHITECTURES | UNUSUAL)[name]
    kind = KINDS[architecture[0]]
    with tempfile.TemporaryDirectory() as folder:
        kind.export(build(*architecture), exporter, path := Path(folder, "model.onnx"))
        keep(path, (PUBLISHED if name in UNUSUAL else FOLDER) / f"{name}.{exporter}.onnx")


def export_genai_llama() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(folder, "source"), Path(folder, "built")
        build("decoder", "llama", GENAI_LLAMA).save_pretrained(source)
        # The builder copies a tokenizer, and any will do.
        transformers.ByT5Tokenizer().save_pretrained(source)
        export_with_genai(source, "int4", built)
        keep(built / "model.onnx", PUBLISHED / f"{GENAI}.onnx")


if __name__ == "__main__":
    names = [*ARCHITECTURES, *UNUSUAL, GENAI]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    for name in parser.parse_args().names or names:
        if name == GENAI:
            export_genai_llama()
            continue
        for exporter in ("torchscript", "dynamo", *["dynamo23"] * (name in AT_OPSET_23)):
            export(name, exporter)
