"""Hugging Face's `generate` on a compiled `forward`, as docs/pytorch.md shows it."""

import pytest
import torch
import transformers
from support import fused, no_fallback

from fuse_mlir.torch_backend import EagerFallbackWarning

CONFIG = transformers.LlamaConfig(
    vocab_size=99,
    hidden_size=24,
    intermediate_size=70,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    pad_token_id=0,
    eos_token_id=None,
)


def generate(model, batch, length, **options):
    ids = torch.randint(1, 99, (batch, length), generator=torch.Generator().manual_seed(length))
    # All but the first row are padded on the left.
    mask = (torch.arange(length) >= torch.arange(batch)[:, None]).long()
    return model.generate(ids, attention_mask=mask, max_new_tokens=8, do_sample=False, **options)


@pytest.fixture
def model():
    model = transformers.AutoModelForCausalLM.from_config(CONFIG).eval()
    for parameter in model.parameters():
        parameter.normal_(0, 0.3)
    return model


@no_fallback
def test_does_not_compile_for_each_token(model, compilations):
    calls = [(2, 7), (3, 12), (4, 5)]
    want = [generate(model, *call) for call in calls]
    model.forward = fused(model.forward, dynamic=True, options={"freeze": True})
    torch.testing.assert_close([generate(model, *call) for call in calls], want)
    # For prompts and for tokens. Dynamo fixes the second's first batch size, and traces it again.
    assert len(compilations()) <= 3


def test_a_static_cache_runs_eagerly(model):
    want = generate(model, 2, 7)
    model.forward = fused(model.forward, dynamic=True)
    with pytest.warns(EagerFallbackWarning):
        torch.testing.assert_close(generate(model, 2, 7, cache_implementation="static"), want)
