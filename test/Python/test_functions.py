"""Elementary functions, against NumPy's on the same numbers in a wider type."""

import numpy as np
import pytest

import fuse_mlir
from cases.graph import Graph

SPECIAL = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-45, 2**20, 2**20 + 1, 3.4e38])

# The oldest CPU has no fused multiply-add.
options = pytest.mark.parametrize("options", [{}, {"vectorize": False}, {"cpu": "x86-64"}], ids=str)


def any_floats(g, count):
    """Of every size, so that most vectors mix the usual and the huge."""
    return g.rng.integers(0, 2**32, count, np.uint32).view(np.float32)


def assert_within_one_unit(got, exact):
    rounded = exact.astype(np.float32)
    is_number = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~is_number], rounded[~is_number])
    np.testing.assert_array_equal(np.signbit(got[is_number]), np.signbit(rounded[is_number]))
    units = np.abs(got - exact) / np.spacing(np.abs(rounded))
    assert units[is_number & (np.abs(rounded) < 3e38)].max() < 0.52


@options
@pytest.mark.parametrize(("op", "exact"), [("Sin", np.sin), ("Cos", np.cos), ("Log", np.log)])
def test_function(op, exact, options):
    g = Graph()
    near_zeros = np.float32(np.arange(700_000) * (np.pi / 2))
    near_one = 1 + g.normal(10_000, scale=1e-4)
    x = np.concatenate([g.normal(100_000), near_zeros, near_one, any_floats(g, 100_003), SPECIAL])
    g.returns(getattr(g, op)(g.input("x", x)))
    [got] = fuse_mlir.compile(g.model(), **options).run(g.feeds)
    with np.errstate(all="ignore"):
        assert_within_one_unit(got, exact(x.astype(np.float64)))


FORMULAS = {
    "Acos": np.arccos,
    "Asin": np.arcsin,
    "Atan": np.arctan,
    "Tan": np.tan,
    "Acosh": np.arccosh,
    "Asinh": np.arcsinh,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Sinh": np.sinh,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
}


@options
@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 8e-7), (np.float64, 2e-15)])
def test_formulas_keep_their_digits(dtype, error, options):
    g = Graph(opset=29, dtype=dtype)
    overflows = np.log(np.finfo(dtype).max) + np.linspace(-1, 0.6, 99, dtype=dtype)
    with np.errstate(all="ignore"):
        parts = [g.normal(50_000), 1 + g.normal(9_000, scale=1e-4), any_floats(g, 50_003), SPECIAL]
        x = np.concatenate([*parts, overflows, [np.finfo(dtype).max]], dtype=dtype)
    x = np.concatenate([x, -x])
    # The last few fold as constants.
    inputs = [g.input("x", x), x[-120:]]
    g.returns(*(getattr(g, op)(each) for op in FORMULAS for each in inputs))
    outputs = iter(fuse_mlir.compile(g.model(), **options).run(g.feeds))
    for op, function in FORMULAS.items():
        with np.errstate(all="ignore"):
            exact = function(x.astype(np.longdouble)).astype(dtype)
        for want in (exact, exact[-120:]):
            got = next(outputs)
            np.testing.assert_allclose(got, want, error, np.finfo(dtype).tiny, err_msg=op)
            assert np.array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0])), op


@options
def test_softplus_keeps_its_digits_near_zero(options):
    g = Graph()
    x = np.float32([*np.linspace(-80, 80, 10_001), np.inf, -np.inf, np.nan])
    g.returns(g.Softplus(g.input("x", x)))
    [got] = fuse_mlir.compile(g.model(), **options).run(g.feeds)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(got, np.logaddexp(x.astype(np.float64), 0), rtol=4e-7)


@options
def test_remainder_is_exact(options):
    g = Graph()
    divisors = g.normal(50_000)
    multiples = divisors * g.integers(50_000, low=0, high=2**30, dtype=np.float32)
    x = [g.normal(50_000, scale=99), multiples, any_floats(g, 50_001), SPECIAL.repeat(SPECIAL.size)]
    y = [divisors, divisors, any_floats(g, 50_001), np.tile(SPECIAL, SPECIAL.size)]
    x, y = np.concatenate(x), np.concatenate(y)
    g.returns(g.Mod(g.input("x", x), g.input("y", y), fmod=1))
    [got] = fuse_mlir.compile(g.model(), **options).run(g.feeds)
    with np.errstate(all="ignore"):
        exact = np.fmod(x, y)
    np.testing.assert_array_equal(got, exact)
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))
