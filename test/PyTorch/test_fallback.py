"""What Fuse cannot take gives eager's results, and one warning that says why."""

import contextlib
import sys
import warnings

import pytest
import torch
from support import check, fused, mlp, no_fallback

from fuse_mlir.torch_backend import EagerFallbackWarning


@contextlib.contextmanager
def one_warning(reason):
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    (message,) = [str(w.message) for w in caught if w.category is EagerFallbackWarning]
    assert reason in message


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


def test_batch_norm_in_training():
    model, twin, x = torch.nn.BatchNorm1d(4), torch.nn.BatchNorm1d(4), torch.randn(9, 4)
    with one_warning("in place"):
        torch.testing.assert_close(fused(model)(x), twin(x))
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize(
    ("function", "reason"),
    [(torch.nn.Dropout(0.5), "training mode"), (lambda x: x + torch.rand_like(x), "Random")],
)
def test_random_numbers(function, reason):
    compiled, x = fused(function), torch.ones(99)
    with one_warning(reason):
        assert not torch.equal(compiled(x), compiled(x))


@pytest.mark.parametrize(
    ("function", "reason"),
    [(lambda x: torch.linalg.det(x) + 1, "Det"), (lambda x: x.digamma() + 1, "digamma")],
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
def test_a_bad_index_raises_eagers_error():
    model = torch.nn.Embedding(5, 3)
    compiled = fused(model)
    with pytest.raises(IndexError):
        compiled(torch.tensor([1, 5]))
    check(compiled, model, torch.tensor([1, 4]))


@no_fallback
def test_options(compilations):
    model, x = mlp(), torch.randn(3, 19)
    check(fused(model, options={"fusion": False}), model, x)
    assert compilations()[0][0] > 2
    with pytest.raises(Exception, match="unknown option 'thread'"):
        fused(model, options={"thread": 1})(x)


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
