"""Weights are read in each call, unless they are frozen."""

import gc
import weakref

import pytest
import safetensors.torch
import torch
from support import check, fused, mlp, no_fallback

import fuse_mlir

pytestmark = no_fallback


def frozen(function):
    return fused(function, options={"freeze": True})


def poke(array):
    array[3, 7] += 5


CHANGES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "through data": lambda layer: poke(layer.weight.data),
    "through numpy": lambda layer: poke(layer.weight.detach().numpy()),
    "new data": lambda layer: setattr(layer.weight, "data", torch.randn(37, 19)),
    "new parameter": lambda layer: setattr(layer, "bias", torch.nn.Parameter(torch.randn(37))),
    "state dict": lambda layer: layer.load_state_dict(torch.nn.Linear(19, 37).state_dict()),
}


@pytest.mark.parametrize("from_file", [False, True])
def test_every_change_is_seen(from_file, tmp_path, compilations):
    model, x = mlp(), torch.randn(3, 19)
    if from_file:
        safetensors.torch.save_model(model, tmp_path / "weights")
        model.load_state_dict(safetensors.torch.load_file(tmp_path / "weights"), assign=True)
    compiled = fused(model)
    before, _ = check(compiled, model, x)
    for name, change in CHANGES.items():
        change(model[0])
        after, _ = check(compiled, model, x)
        assert not torch.allclose(before, after), name
        before = after
    assert compilations() == [(2, 5, 0)]


def test_a_write_through_an_earlier_pointer_is_seen():
    model, x = mlp(), torch.randn(3, 19)
    alias, compiled = torch.from_dlpack(model[0].weight.detach()), fused(model)
    check(compiled, model, x)
    poke(alias)
    check(compiled, model, x)


def test_a_weight_can_still_be_resized():
    model = torch.nn.BatchNorm1d(5).eval().requires_grad_(False)
    check(fused(model), model, torch.randn(3, 5))
    for weight in model.weight, model.running_mean:
        assert weight.resize_(99).fill_(1).sum() == 99


def test_instances_share_a_compilation(compilations):
    for model in mlp(), mlp():
        check(fused(model), model, torch.randn(3, 19))
    assert compilations() == [(2, 5, 0)]


@pytest.mark.parametrize(
    ("flag", "options", "constants"),
    [(False, {}, 0), (False, {"freeze": True}, 6), (True, {}, 6), (True, {"freeze": False}, 0)],
)
def test_freezing(flag, options, constants, compilations):
    with torch.inference_mode(), torch._inductor.config.patch(freezing=flag):
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 5, 3), torch.nn.BatchNorm2d(5)).eval()
        compiled, x = fused(model, options=options), torch.randn(2, 3, 7, 9)
        before, _ = check(compiled, model, x)
        model[1].running_mean.add_(1)
        torch.testing.assert_close(compiled(x), before if constants else model(x))
    assert [counts[1:] for counts in compilations()] == [(7 - constants, constants)]


@pytest.mark.parametrize("flag", [False, True])
def test_a_cache_is_not_frozen(flag):
    model, cache = mlp(), torch.randn(3, 19)
    torch._dynamo.mark_static_address(cache)

    def function():
        return model(cache)

    with torch._inductor.config.patch(freezing=flag):
        compiled = frozen(function)
        for _ in range(2):
            check(compiled, function)
            cache.normal_()


def test_frozen_instances_keep_their_own_weights(compilations):
    models, x = [mlp() for _ in range(5)], torch.randn(3, 19)
    for model in models * 2:
        check(frozen(model), model, x)
    assert compilations() == [(2, 1, 4)] * 5


def test_a_frozen_instance_takes_its_compiled_model_along():
    def count():
        # A weight's end releases a model, which may take one more collection.
        while gc.collect():
            pass
        return sum(type(item) is fuse_mlir.Model for item in gc.get_objects())

    kept, dropped, x = mlp(), mlp(), torch.randn(3, 19)
    frozen(kept)(x)
    frozen(dropped)(x)
    before, weight = count(), weakref.ref(dropped[0].weight)
    del dropped
    assert (count(), weight()) == (before - 1, None)


def test_weights_that_keep_being_replaced_are_not_frozen_again(compilations):
    model, x = mlp(), torch.randn(3, 19)
    compiled = frozen(model)
    for _ in range(10):
        CHANGES["new parameter"](model[0])
        check(compiled, model, x)
        gc.collect()
    *first, last = [constants for *_, constants in compilations()]
    assert first in ([4] * 3, [4] * 4) and last == 0
