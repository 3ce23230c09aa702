"""Shapes, layouts and types of a call."""

import concurrent.futures
import re
import subprocess
import sys

import pytest
import torch
from support import check, fused, mlp, no_fallback

import fuse_mlir

pytestmark = no_fallback


@pytest.mark.parametrize(("dynamic", "count"), [(None, 2), (True, 1), (False, 3)])
def test_dynamic_shapes(dynamic, count, compilations):
    model = torch.nn.Sequential(mlp(), torch.nn.LayerNorm(5), torch.nn.Dropout(0.3)).eval()
    compiled = fused(model, dynamic=dynamic)
    for batch, length in ((2, 7), (3, 11), (13, 4)):
        check(compiled, model, torch.randn(batch, length, 19))
    assert len(compilations()) == count


def test_sizes_that_were_equal_may_differ():
    def function(x):
        return (x.softmax(-1) / x.size(0))[1:, ::2], x.size(0) * 2 + x.size(1)

    compiled = fused(function, dynamic=True)
    for shape in ((4, 4), (5, 9), (7, 3), (1, 6), (0, 5)):
        check(compiled, function, torch.randn(shape))


def test_numbers_that_change():
    def function(x, count, scale):
        return x[:count].sin() * scale + count

    compiled, x = fused(function), torch.randn(9, 5)
    for numbers in ((2, 0.5), (3, 1.5), (4, -2.25), (3, 7.0)):
        check(compiled, function, x, *numbers)


LAYOUTS = {
    "transposed": lambda: torch.randn(19, 7, 3).permute(2, 1, 0),
    "gaps": lambda: torch.randn(7, 41)[1:, 3::2],
    "offset": lambda: torch.randn(7, 19)[2:],
    "expanded": lambda: torch.randn(19).expand(4, 19),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strided_inputs(layout):
    model, x = mlp(), LAYOUTS[layout]()

    def function(x):
        return model(x), x.exp()

    for got, want in zip(*check(fused(function), function, x), strict=True):
        assert got.stride() == want.stride()


def test_nothing_is_copied(monkeypatch):
    seen, run = [], fuse_mlir.Model.run

    def spy(model, feeds):
        seen.extend([*feeds.values(), *run(model, feeds)])
        return seen[1:]

    monkeypatch.setattr(fuse_mlir.Model, "run", spy)
    x = torch.randn(2, 3, 5, 7).to(memory_format=torch.channels_last)
    y, _ = check(fused(torch.sigmoid), torch.sigmoid, x)
    assert [array.ctypes.data for array in seen] == [x.data_ptr(), y.data_ptr()]
    assert all(array.flags.c_contiguous for array in seen)
    assert x.untyped_storage().resizable()


def test_outputs_share_memory_as_in_eager():
    def function(x):
        y = x.cos()
        first = y[:, 0]
        y += 1
        return y, first, x[1].unsqueeze(0), y.t(), x.cos() + 1, x.clone()

    x = torch.randn(5, 7)[1:]
    inputs = x.clone(), x
    results = function(inputs[0]), fused(function)(inputs[1])
    for outputs in results:
        for index, output in enumerate(outputs):
            output += index + 1
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*inputs)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int32])
def test_element_types(dtype):
    def function(x, keep, scalar):
        return torch.where(keep, x + x, scalar), x > scalar

    x, scalar = torch.randint(-9, 9, (3, 5)).to(dtype), torch.tensor(2, dtype=dtype)
    check(fused(function), function, x, torch.rand(3, 5) < 0.5, scalar)


def test_tiny_numbers_count():
    def function(x):
        return x / (x.abs() + 1e-9), (x * 1.000005 - x) * 1e14

    x = torch.tensor([0, 1e-9, -3e-9])
    torch.testing.assert_close(fused(function)(x), function(x), rtol=0.03, atol=0)


def test_concurrent_calls():
    model, inputs = mlp().requires_grad_(False), [torch.randn(33, 19) for _ in range(40)]
    compiled = fused(model)
    with torch.enable_grad():
        compiled(inputs[0])
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(compiled, inputs)), list(map(model, inputs)))


@pytest.mark.parametrize("order", [1, -1])
def test_one_openmp_and_one_libstdcxx(order):
    """Two pools would spin against each other."""
    # With FUSE_LIBRARY set, the import alone opens nothing.
    loads = ["import torch", "import fuse_mlir._library as f; f.library()"][::order]
    program = "; ".join([*loads, "print(open('/proc/self/maps').read())"])
    maps = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "libFuse" in maps
    for library in (r"lib[gi]?omp", r"libstdc\+\+"):
        assert len(set(re.findall(rf"\S+/{library}\S*", maps))) == 1
