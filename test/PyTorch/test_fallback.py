"""What Fuse cannot take gives eager's results, and one warning that says why."""

import sys

import pytest
import torch
import transformers
from support import check, fused, mlp, no_fallback, one_warning

from fuse_mlir.torch_backend import EagerFallbackWarning


def test_gradients(compilations):
    model = mlp()

    def function(x):
        y = model(x)
        torch._dynamo.graph_break()
        return y.square().sum()

    compiled = fused(function)
    with one_warning("gradients are required"), torch.enable_grad():
        for rows in (3, 4, 5):
            losses = check(compiled, function, torch.randn(rows, 19))
            torch.testing.assert_close(*(torch.autograd.grad(y, model[0].weight) for y in losses))
    assert not compilations()
    check(compiled, function, torch.randn(3, 19))
    assert len(compilations()) == 2


@no_fallback
def test_no_grad_inside_the_function():
    function = torch.no_grad()(mlp().forward)
    with torch.enable_grad():
        got, _ = check(fused(lambda x: function(x)), function, torch.randn(3, 19))
        assert torch.is_grad_enabled() and not got.requires_grad


def test_another_device():
    with one_warning("on the device 'meta'"):
        assert fused(mlp().to("meta"))(torch.empty(3, 19, device="meta")).shape == (3, 5)


@pytest.mark.parametrize("through", [lambda x: x, lambda x: x[1:].t(), lambda x: x.data])
def test_a_changed_input(through):
    def function(x):
        through(x).add_(1)
        return x.sin()

    compiled, x, twin = fused(function), torch.zeros(3, 4), torch.zeros(3, 4)
    with one_warning("in place"):
        for _ in range(2):
            torch.testing.assert_close((compiled(x), x), (function(twin), twin))


def test_a_write_to_a_slice():
    def function(x):
        y = x.sin()
        y[1:].mul_(2)
        return y

    with one_warning("a part of a tensor in place"):
        check(fused(function), function, torch.randn(3, 4))


def test_batch_norm_in_training():
    model, twin, x = torch.nn.BatchNorm1d(4), torch.nn.BatchNorm1d(4), torch.randn(9, 4)
    with one_warning("only outside training"):
        torch.testing.assert_close(fused(model)(x), twin(x))
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (torch.nn.Dropout(0.5), "only outside training"),
        (lambda x: x + torch.rand_like(x), "rand_like"),
    ],
)
def test_random_numbers(function, reason):
    compiled, x = fused(function), torch.ones(99)
    with one_warning(reason):
        assert not torch.equal(compiled(x), compiled(x))


@pytest.mark.parametrize(
    ("function", "reason"),
    [(lambda x: torch.linalg.det(x) + 1, "linalg_det"), (lambda x: x.digamma() + 1, "digamma")],
)
def test_an_unknown_operator(function, reason):
    compiled = fused(function)
    with one_warning(reason):
        for _ in range(2):
            check(compiled, function, torch.rand(4, 4))


def test_autocast():
    model = mlp()
    with one_warning("autocast"), torch.autocast("cpu"):
        check(fused(model), model, torch.randn(3, 19))


def test_a_number_that_never_repeats(compilations):
    def function(x, n):
        return x + n

    compiled = fused(function, dynamic=True)
    with one_warning("for each shape or number"):
        for n in range(20, 32):
            check(compiled, function, torch.ones(3), n)
    assert len(compilations()) == 8


def test_without_onnxscript(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with one_warning("pip install"):
        check(fused(torch.sin), torch.sin, torch.ones(3))


@no_fallback
def test_options(compilations):
    model, x = mlp(), torch.randn(3, 19)
    check(fused(model, options={"fusion": False}), model, x)
    assert compilations()[0][0] > 2
    with pytest.raises(Exception, match="unknown option 'thread'"):
        fused(model, options={"thread": 1})(x)
    with pytest.raises(Exception, match="'freeze' must be True or False"):
        fused(model, options={"freeze": "no"})(x)


def test_a_view_of_inputs_that_share_memory():
    def function(a, b):
        return a + b, b[1:]

    compiled = fused(function)
    with one_warning("share memory"):
        check(compiled, function, *torch.randn(2, 5))
        check(compiled, function, torch.randn(5), torch.randn(5))


@pytest.mark.parametrize(
    "function", [lambda x: x[x > 0] + 1, lambda x: x[x > 0].sum(), lambda x: x * x.sum().item()]
)
def test_numbers_that_depend_on_values(function):
    with one_warning("depends on a tensor's values"):
        check(fused(function, fullgraph=True), function, torch.randn(4, 6))


def test_float64_keeps_its_digits():
    x = torch.randn(5, dtype=torch.float64)
    with one_warning("float64"):
        assert torch.equal(fused(lambda x: x * 0.1)(x), x * 0.1)


@pytest.mark.parametrize(
    ("function", "x", "reason"),
    [
        (lambda x: x + x, torch.ones(3, dtype=torch.int16), "is not supported for torch.int16"),
        (lambda x: x.amax(1), torch.ones(0, 3), "is not supported for an empty tensor"),
        (lambda x: x > -1, torch.ones(3, dtype=torch.uint8), "with -1, which its type cannot hold"),
        (lambda x: x // x, torch.ones(3, dtype=torch.int64), "by a Python integer other than 0"),
        (lambda x: x.byte(), -torch.ones(3), "no 8- or 16-bit integer"),
    ],
)
def test_a_listed_operator_beyond_its_proof(function, x, reason):
    with one_warning(reason):
        check(fused(function), function, x)


def test_the_warning_names_the_function_and_the_line():
    def helper(x):
        return x.digamma()

    class Net(torch.nn.Module):
        @torch.no_grad()
        def forward(self, x):
            return helper(x + 1)

    with pytest.warns(EagerFallbackWarning) as caught:
        fused(Net())(torch.ones(3))
    (warning,) = caught
    line = helper.__code__.co_firstlineno + 1
    assert warning.filename == __file__
    assert str(warning.message).endswith(
        f"Net.forward to eager PyTorch: the operator digamma is not supported ({__file__}:{line})"
    )


def test_the_warning_looks_through_decorators():
    config = transformers.BertConfig(num_hidden_layers=1, hidden_size=12, vocab_size=9)
    model = transformers.BertModel(config).eval()
    with one_warning("a graph of BertModel.forward to"), torch.enable_grad():
        fused(model)(torch.ones(1, 3, dtype=torch.int64))


def test_the_warning_names_the_caller_of_pytorchs_own_modules():
    with one_warning("a graph of test_the_warning_names_the_caller"), torch.enable_grad():
        fused(mlp())(torch.ones(3, 19))
