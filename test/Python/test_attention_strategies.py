"""Every strategy of attention that verifies gives the graph's results."""

import re

import numpy as np
import pytest

import fuse_mlir
from cases.check import assert_close
from cases.graph import Graph, run_onnxruntime

PLAIN = '<micro_kernel = <"multiply_add", [1, 2, 1], f32 * f32 -> f32>, block = 3, unroll = 2>'
TILES = f"scores = {PLAIN}, sums = {PLAIN}"
STRATEGIES = {
    "small_tiles": f"queries = 4, keys = 7, tile_rows = 3, lower_tiles = [2], {TILES}",
    "skipping": f"queries = 2, keys = 5, tile_rows = 4, {TILES}, skip_masked = true",
    "one_query": "queries = 1, keys = 9, vector = 4, sum_vector = 8, sum_block = 2",
    "scalar": "queries = 1, keys = 1, skip_masked = true",
}


def feeds_of(g, queries, keys, depth):
    causal = np.where(np.tri(queries, keys, dtype=bool), 0, -np.inf).astype(np.float32)
    return {
        "q": g.normal(2, queries, depth),
        "k": g.normal(2, depth, keys),
        "v": g.normal(2, keys, depth),
        "mask": causal,
    }


def attention():
    g = Graph()
    dims = {"q": [2, "n", "d"], "k": [2, "d", "m"], "v": [2, "m", "d"], "mask": ["n", "m"]}
    q, k, v, mask = (g.input(name, x, dims[name]) for name, x in feeds_of(g, 3, 4, 5).items())
    weights = g.Softmax(g.Add(g.MatMul(q, g.Tanh(k)), mask))
    return g.returns(g.MatMul(weights, g.Neg(v)))


@pytest.mark.parametrize("name", STRATEGIES)
def test_an_edited_strategy_is_applied(name, tmp_path):
    g = attention()
    ir = fuse_mlir.compile(g.model(), offload="none", stop_after="strategy").ir
    edited, count = re.subn(r"(attention_strategy<).*>", rf"\1{STRATEGIES[name]}>", ir)
    assert count == 1
    path = tmp_path / "edited.mlir"
    path.write_text(edited)

    tiled = fuse_mlir.compile(path, stop_after="tile").ir
    keys = re.search(r"keys = (\d+)", STRATEGIES[name])[1]
    assert re.search(rf"scf.for .* step %c{keys}\b", tiled)
    # The sums and the totals are two results, but of one pass, which tests the maxima once.
    assert tiled.count("arith.cmpf oeq") == 1
    model = fuse_mlir.compile(path)
    for sizes in ((1, 1, 1), (11, 23, 19), (4, 7, 2)):
        feeds = feeds_of(g, *sizes)
        assert_close(model.run(feeds), run_onnxruntime(g.model(), feeds))


EMPTY = """
!q = tensor<2x{0}x{2}xf32>
!k = tensor<2x{1}x{2}xf32>
!v = tensor<2x{1}x{3}xf32>
!y = tensor<2x{0}x{3}xf32>
func.func @main(%q: !q, %k: !k, %v: !v) -> !y {{
  %out = tensor.empty() : !y
  %0 = ftensor.kernel attention loops [2, {0}, {3}, {1}, {2}] over [3, 4]
    prologue(%s: f32, %a = %q[d0, d1, d4] : !q, %b = %k[d0, d3, d4] : !k,
             %c = %v[d0, d3, d2] : !v) {{
      ftensor.yield %s, %c, %a, %b : f32, f32, f32, f32
    }}
    epilogue(%y: f32) {{
      ftensor.yield %y : f32
    }}
    outs(%out[d0, d1, d2] : !y)
  return %0 : !y
}}
"""


@pytest.mark.parametrize("empty", range(4))
def test_any_loop_may_be_empty(empty, tmp_path):
    """No rule forms such a kernel, but a user may write one."""
    sizes = [0 if loop == empty else 3 + loop for loop in range(4)]
    queries, keys, depth, features = sizes
    path = tmp_path / "empty.mlir"
    path.write_text(EMPTY.format(*sizes))
    g = Graph()
    q, k, v = g.normal(2, queries, depth), g.normal(2, keys, depth), g.normal(2, keys, features)
    weights = np.exp(q @ k.swapaxes(1, 2))
    expected = weights / weights.sum(-1, keepdims=True) @ v
    assert_close(fuse_mlir.compile(path).run({"arg0": q, "arg1": k, "arg2": v}), [expected])
