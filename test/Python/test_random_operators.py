"""What a seed promises, what happens without one, and the distributions."""

import math

import numpy as np
import pytest
from onnx import TensorProto

import fuse_mlir
from cases.graph import Graph

COUNT = 200_003


def like(build, dtype=np.float32, **options):
    g = Graph(dtype=dtype)
    g.returns(*build(g, g.input("x", g.normal(3), ["n"])))
    model = fuse_mlir.compile(g.model(), **options)
    return lambda count=COUNT, value=0: model.run({"x": np.full(count, value, dtype)})


def assert_distributed(samples, cumulative):
    """Kolmogorov's test, which a true sample fails less than once in 10^9 times."""
    levels = np.vectorize(cumulative)(np.sort(samples.astype(np.float64)))
    assert np.abs(levels - np.linspace(0, 1, samples.size)).max() < 3.3 / math.sqrt(samples.size)


def assert_uncorrelated(a, b):
    assert abs(np.corrcoef(a, b)[0, 1]) < 6.2 / math.sqrt(a.size)


def splitmix(state):
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]:
        state = (state ^ state >> shift) * factor % 2**64
    return state


@pytest.mark.parametrize("options", [{}, {"vectorize": False}, {"cpu": "x86-64"}], ids=str)
def test_a_seed_fixes_each_position(options):
    run = like(lambda g, x: [g.RandomUniformLike(x, seed=1.5)], **options)
    key = splitmix(int(np.float32(1.5).view(np.uint32)))
    words = [splitmix((key + (2 * i + 1) * 0x9E3779B97F4A7C15) % 2**64) for i in range(100)]
    expected = np.float32([word >> 40 for word in words]) / 2**24
    for count in (100, 100, 19, 0, COUNT):
        np.testing.assert_array_equal(run(count)[0][:100], expected[:count])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distributions(dtype):
    run = like(
        lambda g, x: [
            g.RandomNormalLike(x, mean=1.0, scale=2.0, seed=0.0),
            g.RandomUniformLike(x, low=-1.0, high=3.0, seed=1.0),
            g.Bernoulli(x, dtype=TensorProto.BOOL, seed=2.0),
        ],
        dtype,
    )
    normal, uniform, flags = run(value=0.25)
    assert normal.dtype == uniform.dtype == dtype
    assert_distributed(normal, lambda x: (1 + math.erf((x - 1) / 2 / math.sqrt(2))) / 2)
    assert_distributed(uniform, lambda x: (x + 1) / 4)
    assert abs(flags.mean() - 0.25) < 0.005
    assert_uncorrelated(normal[1:], normal[:-1])
    assert_uncorrelated(np.abs(normal - 1), uniform)
    assert not run(value=0)[2].any() and run(value=1)[2].all()


def test_without_a_seed_each_call_and_node_differs():
    def build(g, x):
        noise = g.RandomNormal(shape=[COUNT])
        return [noise, g.Neg(noise), g.RandomNormal(shape=[COUNT]), g.RandomNormalLike(x)]

    run = like(build)
    (first, negated, second, third), (again, *_) = run(), run()
    np.testing.assert_array_equal(negated, -first)
    assert_distributed(third, lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)
    for other in (second, third, again):
        assert_uncorrelated(first, other)


@pytest.mark.parametrize("classes", [5, "classes"])
def test_multinomial(classes):
    g = Graph()
    shares = np.float32([[0.1, 0, 0.5, 0.4, 0], [0, 0, 0, 0, 1]])
    with np.errstate(divide="ignore"):
        logits = g.input("logits", np.log(shares) + 50, [2, classes])
    g.returns(g.Multinomial(logits, sample_size=COUNT, seed=3.0))
    [samples] = fuse_mlir.compile(g.model()).run(g.feeds)
    assert samples.dtype == np.int32
    found = np.array([np.bincount(row, minlength=5) for row in samples]) / COUNT
    np.testing.assert_allclose(found, shares, rtol=0.03)
