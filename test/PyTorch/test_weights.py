"""Weights are constants, and yet no change to them is missed."""

import gc
import weakref

import pytest
import safetensors.torch
import torch
from support import check, fused, mlp, no_fallback

import fuse_mlir
from fuse_mlir import torch_backend

pytestmark = no_fallback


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


def mapped(model, folder):
    safetensors.torch.save_model(model, folder / "weights")
    model.load_state_dict(safetensors.torch.load_file(folder / "weights"), assign=True)
    return model


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("from_file", [False, True])
def test_a_change_is_seen(change, from_file, tmp_path, compilations):
    model, x = mapped(mlp(), tmp_path) if from_file else mlp(), torch.randn(3, 19)
    compiled = fused(model)
    check(compiled, model, x)
    before, _ = check(compiled, model, x)
    assert compilations() == [(2, 1, 4)]
    for _ in range(2):
        CHANGES[change](model[0])
        after, _ = check(compiled, model, x)
        assert not torch.allclose(before, after)
        before = after


def test_a_weight_that_numpy_shares_is_an_input(compilations):
    model, x = mlp(), torch.randn(3, 19)
    alias, compiled = model[0].weight.detach().numpy(), fused(model)
    check(compiled, model, x)
    poke(alias)
    check(compiled, model, x)
    assert [counts[1:] for counts in compilations()] == [(2, 3)]


def test_reading_the_weights_compiles_nothing(tmp_path, compilations):
    model, x = mlp(), torch.randn(3, 19)
    compiled = fused(model)
    check(compiled, model, x)
    address = model[0].weight.data_ptr()
    torch.save(model.state_dict(), tmp_path / "saved")
    check(compiled, model, x)
    assert (len(compilations()), model[0].weight.data_ptr()) == (1, address)


def test_buffers_and_inference_tensors(compilations):
    with torch.inference_mode():
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 5, 3), torch.nn.BatchNorm2d(5)).eval()
        compiled, x = fused(model), torch.randn(2, 3, 7, 9)
        check(compiled, model, x)
        model[1].running_mean.add_(1)
        check(compiled, model, x)
    assert [counts[1:] for counts in compilations()] == [(1, 6)] * 2


def test_a_buffer_can_still_be_resized():
    model = torch.nn.BatchNorm1d(5).eval()
    check(fused(model), model, torch.randn(3, 5))
    assert model.running_mean.resize_(99).fill_(1).sum() == 99


def test_two_graphs_see_one_change():
    model, x = mlp(), torch.randn(3, 19)
    first, second = fused(model), fused(model[0])
    for _ in range(2):
        check(first, model, x)
        check(second, model[0], x)
        poke(model[0].weight.data)


def test_instances_keep_their_own_weights(compilations):
    models, x = [mlp() for _ in range(5)], torch.randn(3, 19)
    for model in models * 2:
        check(fused(model), model, x)
    assert compilations() == [(2, 1, 4)] * 5


def test_an_instance_takes_its_compiled_model_along():
    def count():
        gc.collect()
        return sum(type(item) is fuse_mlir.Model for item in gc.get_objects())

    kept, dropped, x = mlp(), mlp(), torch.randn(3, 19)
    fused(kept)(x)
    fused(dropped)(x)
    before, weight = count(), weakref.ref(dropped[0].weight)
    del dropped
    assert (count(), weight()) == (before - 1, None)


def test_weights_that_keep_changing_are_inputs_until_they_settle(compilations):
    model, x = mlp(), torch.randn(3, 19)
    compiled = fused(model)
    for _ in range(10):
        poke(model[0].weight.data)
        check(compiled, model, x)
    assert [constants for *_, constants in compilations()] == [4, 4, 4, 0]
    for _ in range(torch_backend._CALLS_BEFORE_REPACKING):
        check(compiled, model, x)
    assert compilations()[4:] == [(2, 1, 4)]
