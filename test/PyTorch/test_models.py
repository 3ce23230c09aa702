"""Whole models compile as one graph, with their fusions."""

import collections

import pytest
import torch
import transformers
from support import fused, no_fallback

from fuse_mlir import _torch_export

pytestmark = no_fallback

LAYERS = {"num_hidden_layers": 2, "num_attention_heads": 4, "hidden_size": 24}
TEXT = {"vocab_size": 99, "bos_token_id": 1, "eos_token_id": 1, **LAYERS}
FUSED = {"attention": 2, "dense": 9, "layer_norm": 5}
# Each with its kernels by kind.
MODELS = {
    "bert": (transformers.BertConfig(intermediate_size=70, **TEXT), FUSED),
    "gpt2": (transformers.GPT2Config(use_cache=False, **TEXT), {**FUSED, "dense": 8}),
    "llama": (
        transformers.LlamaConfig(
            intermediate_size=70, num_key_value_heads=2, use_cache=False, **TEXT
        ),
        {"attention": 2, "dense": 10, "rms_norm": 5},
    ),
    "vit": (
        transformers.ViTConfig(image_size=32, patch_size=8, intermediate_size=70, **LAYERS),
        {**FUSED, "conv": 1},
    ),
    "resnet": (
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1]),
        {"conv": 9, "pool": 1},
    ),
}
# They prepare masks, positions and weights, or look up embeddings.
MINOR = {"copy", "elementwise", "gather", "other", "reduce"}


@pytest.fixture
def kernels(monkeypatch):
    """For each compilation so far, the number of its kernels of each major kind."""
    counts, compile = [], _torch_export.compile

    def spy(*arguments, **options):
        model = compile(*arguments, **options)
        kinds = [kernel["kind"] for kernel in model.report()["kernels"]]
        counts.append(collections.Counter(kind for kind in kinds if kind not in MINOR))
        return model

    monkeypatch.setattr(_torch_export, "compile", spy)
    return counts


def check_model(model, shapes, tolerance, **options):
    compiled = fused(model, options=options)
    for batch, length in shapes:
        if model.main_input_name == "pixel_values":
            inputs = {"pixel_values": torch.randn(batch, 3, 32, 32)}
        else:
            # Padding on the left leaves a causal model rows without any key.
            mask = torch.arange(length) >= torch.linspace(0, length - 2, batch)[:, None]
            ids = torch.randint(model.config.vocab_size, (batch, length))
            inputs = {"input_ids": ids, "attention_mask": mask.long()}
        got, want = dict(compiled(**inputs)), dict(model(**inputs))
        torch.testing.assert_close(got, want, rtol=0, atol=tolerance)


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_tiny_models(name, freeze, kernels):
    config, expected = MODELS[name]
    model = transformers.AutoModel.from_config(config).eval()
    for parameter in model.parameters():
        parameter.normal_(0, 0.3)
    # The first has fixed shapes, and the second makes them dynamic.
    check_model(model, [(2, 7), (3, 11), (5, 19)], 2e-5, freeze=freeze)
    assert kernels == [expected] * 2


@pytest.mark.parametrize("freeze", [False, True])
def test_published_bert(freeze, kernels):
    model = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")
    check_model(model, [(3, 37)], 1e-4, freeze=freeze)
    assert kernels == [{"attention": 12, "dense": 49, "layer_norm": 25}]
