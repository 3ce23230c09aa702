"""Writes `tiny/published/`: small models with random weights, as optimum exports them.

Run it as `python -m cases.export_tiny_optimum [NAME...]` with `models.libraries_python()`.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model

from cases.export_tiny import (
    HEADS,
    INNER,
    LAYER,
    LAYERS,
    PUBLISHED,
    T5,
    WHISPER,
    WORDS,
    keep,
    randomize,
)

TOKENS = {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TOKENS |= {"decoder_start_token_id": 1}
STACKS = {"d_model": 24} | {
    f"{stack}_{name}": value
    for stack in ("encoder", "decoder")
    for name, value in (("layers", LAYERS), ("attention_heads", HEADS), ("ffn_dim", INNER))
}
BACKBONE = {"embedding_size": 6, "hidden_sizes": [8, 12], "depths": [1, 1]}
DETR = STACKS | {
    "use_timm_backbone": False,
    "use_pretrained_backbone": False,
    "backbone": None,
    "backbone_config": transformers.ResNetConfig(**BACKBONE, out_features=["stage2"]),
    "num_queries": 7,
    "num_labels": 5,
}
WAV2VEC2 = LAYER | {
    "vocab_size": WORDS,
    "conv_dim": [11, 13],
    "conv_stride": [5, 2],
    "conv_kernel": [10, 3],
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 3,
}
VITS = LAYER | {
    "vocab_size": WORDS,
    "ffn_dim": INNER,
    "flow_size": 10,
    "upsample_initial_channel": 20,
    "upsample_rates": [4, 2],
    "upsample_kernel_sizes": [8, 4],
    "resblock_kernel_sizes": [3],
    "resblock_dilation_sizes": [[1, 3]],
    "duration_predictor_num_flows": 2,
    "depth_separable_num_layers": 1,
    "prior_encoder_num_flows": 1,
    "prior_encoder_num_wavenet_layers": 2,
    "noise_scale": 0.0,
    "noise_scale_duration": 0.0,
}
SPEECH = WHISPER | STACKS | TOKENS | {"max_target_positions": 61, "begin_suppress_tokens": None}

# The class of transformers, optimum's task, and the configuration.
ARCHITECTURES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "t5": ("T5ForConditionalGeneration", "text2text-generation-with-past", T5 | TOKENS),
    "whisper": (
        "WhisperForConditionalGeneration",
        "automatic-speech-recognition-with-past",
        SPEECH,
    ),
    "dinov2": ("Dinov2Model", "feature-extraction", LAYER | {"image_size": 20, "patch_size": 5}),
    "detr": ("DetrForObjectDetection", "object-detection", DETR),
    "wav2vec2": ("Wav2Vec2ForCTC", "automatic-speech-recognition", WAV2VEC2),
    "vits": ("VitsModel", "text-to-audio", VITS),
}
# A merged decoder holds both of these.
UNMERGED = ("decoder_model", "decoder_with_past_model")


def build(class_name: str, settings: dict[str, Any]) -> torch.nn.Module:
    model_class = getattr(transformers, class_name)
    model = model_class(model_class.config_class(**settings)).eval()
    randomize(model)
    return model


def export(name: str, folder: Path) -> None:
    class_name, task, settings = ARCHITECTURES[name]
    shapes = {"nb_max_frames": 2 * WHISPER["max_source_positions"]}
    model = build(class_name, settings)
    if name == "dinov2":
        # optimum reads the size of its example from the model's folder.
        transformers.BitImageProcessor(crop_size=15).save_pretrained(folder / "source")
        model.config.name_or_path = folder / "source"
    onnx_export_from_model(model, folder, task=task, do_validation=False, **shapes)
    for path in folder.glob("*.onnx"):
        if path.stem not in UNMERGED:
            part = "" if path.stem == "model" else f"-{path.stem.partition('_')[0]}"
            keep(path, PUBLISHED / f"{name}{part}.onnx")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ARCHITECTURES))
    for name in parser.parse_args().names or ARCHITECTURES:
        with tempfile.TemporaryDirectory() as temporary:
            export(name, Path(temporary))
