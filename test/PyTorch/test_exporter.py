"""What PyTorch's ONNX exporter gets wrong is compiled correctly, or is left to eager."""

import math

import pytest
import torch
from support import check, fused, no_fallback, one_warning
from torch.nn import functional

import fuse_mlir

attend = functional.scaled_dot_product_attention


def test_dropout_in_attention():
    compiled, x = fused(lambda x: attend(x, x, x, dropout_p=0.5)), torch.randn(2, 3, 9, 4)
    with one_warning("with the argument dropout_p"):
        assert not torch.equal(compiled(x), compiled(x))


@no_fallback
@pytest.mark.parametrize("is_boolean", [False, True])
def test_a_fully_masked_row(is_boolean):
    x, allowed = torch.randn(2, 3, 5, 4), torch.ones(5, 5, dtype=torch.bool).tril(-1)
    mask = allowed if is_boolean else torch.where(allowed, 0, -math.inf)
    got, _ = check(fused(attend), attend, x, x + 1, x + 2, mask)
    assert not got[:, :, 0].any()


@no_fallback
def test_attention_does_not_hide_a_nan():
    query, key = torch.randn(2, 1, 1, 5, 4)
    query[0, 0, 2, 1] = math.nan
    got = fused(attend)(query, key, key + 1, torch.ones(5, 5, dtype=torch.bool))
    assert got.isnan().all(-1).flatten().tolist() == [False, False, True, False, False]


def test_the_divisor_of_a_pool():
    def function(x):
        return functional.avg_pool2d(x, 2, divisor_override=3)

    with one_warning("with the argument divisor_override"):
        check(fused(function), function, torch.randn(1, 2, 4, 4))


COMPILED = {
    "integer mean": (lambda x: x.mean(1, dtype=torch.float32), torch.tensor([[1, 2], [4, 7]])),
    "logsigmoid": (functional.logsigmoid, torch.tensor([-95.0, 0, 95])),
    "large factor": (lambda x: x * 1e5, torch.tensor([0, 1e-3, -0.5]).half()),
    "large divisor": (lambda x: x.clone().div_(1e5), torch.tensor([0, 6e4, -999]).half()),
    "rounded bound": (lambda x: x >= 0.1, torch.tensor([0.1]).half()),
    "large integers": (lambda x: x.div(3, rounding_mode="floor"), torch.tensor([2**40 + 1, -7])),
    "negative size": (lambda x: x + -x.size(0) // 2, torch.ones(7)),
    "broadcast copy": (lambda x: torch.zeros(3, 2).copy_(x).sum(), torch.ones(2)),
}


@no_fallback
@pytest.mark.parametrize("name", COMPILED)
def test_is_compiled_correctly(name):
    function, x = COMPILED[name]
    check(fused(function, dynamic=name == "negative size"), function, x)


LOOKUPS = {
    "embedding": lambda table, indices: functional.embedding(indices, table),
    "gather": lambda table, indices: table.gather(0, indices[None]),
    "index_select": lambda table, indices: table.index_select(0, indices),
}


@no_fallback
@pytest.mark.parametrize("name", LOOKUPS)
def test_a_bad_index_raises_eagers_error(name):
    compiled, table = fused(LOOKUPS[name]), torch.randn(5, 3)
    for index in -1, 5:
        with pytest.raises((IndexError, RuntimeError), match=r"out of (range|bounds)"):
            compiled(table, torch.tensor([1, index]))
    check(compiled, LOOKUPS[name], table, torch.tensor([0, 4]))


@pytest.mark.parametrize("spoil", [lambda y: y.astype("int32"), lambda y: y.T.copy()])
def test_a_result_of_another_type_or_shape(spoil, monkeypatch):
    run = fuse_mlir.Model.run
    monkeypatch.setattr(fuse_mlir.Model, "run", lambda *call: list(map(spoil, run(*call))))
    with one_warning("where eager returns torch.float32 of shape [2, 3]"):
        check(fused(torch.sin), torch.sin, torch.randn(2, 3))
