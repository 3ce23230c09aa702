"""What goes to oneDNN gives the same results, and the report says why it went or stayed."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto

import fuse_mlir
from cases.check import assert_close, check
from cases.graph import Graph, run_onnxruntime
from cases.traps import TRAPS, normalize
from cases.workloads import WORKLOADS, workload

M, K, N = 13, 29, 37


def backends(model):
    return [(kernel["kind"], kernel["backend"]) for kernel in model.report()["kernels"]]


def reasons(model):
    return " | ".join(kernel.get("reason", "") for kernel in model.report()["kernels"])


@pytest.fixture(scope="module", autouse=True)
def _needs_onednn():
    if "built without" in reasons(check(workload("mlp", small=True), offload="all")):
        pytest.skip("this Fuse was built without oneDNN")


def dense(g, rows=M):
    return g.MatMul(g.input("x", g.normal(M, K), (rows, K)), g.normal(K, N, scale=0.3))


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name):
    check(workload(name, small=True), offload="all")


@pytest.mark.parametrize("name", TRAPS)
def test_trap(name):
    check(TRAPS[name](), offload="all")


POST_OPS = {
    "bias": lambda g, y: g.Add(g.normal(N), y),
    "residual": lambda g, y: g.Add(g.Add(y, g.normal(N)), g.input("r", g.normal(M, N))),
    "bias_after_activation": lambda g, y: g.Add(g.Tanh(y), g.normal(N)),
    "scale_and_shift": lambda g, y: g.Add(g.Mul(y, g.normal(N)), g.normal(N)),
    "scalars": lambda g, y: g.Div(g.Sub(y, 0.7), 3.0),
    "gelu_erf": lambda g, y: g.Gelu(y),
    "gelu_tanh": lambda g, y: g.Gelu(y, approximate="tanh"),
    "relu": lambda g, y: g.Relu(y),
    "silu": lambda g, y: g.Mul(y, g.Sigmoid(y)),
    "sigmoid": lambda g, y: g.Sigmoid(y),
    "root_of_abs": lambda g, y: g.Sqrt(g.Abs(y)),
    "square": lambda g, y: g.Mul(y, y),
}


@pytest.mark.parametrize("name", POST_OPS)
def test_post_ops_need_no_generated_kernel(name):
    g = Graph(opset=20)
    model = check(g.returns(POST_OPS[name](g, dense(g))), offload="all")
    assert backends(model) == [("dense", "onednn")]


@pytest.mark.parametrize("name", POST_OPS)
def test_post_ops_treat_special_values_like_generated_code(name):
    g = Graph(opset=20)
    x = g.normal(M, K)
    x[:3, 0] = np.nan, np.inf, -np.inf
    g.returns(POST_OPS[name](g, g.MatMul(g.input("x", x), g.normal(K, N, scale=0.3))))
    generated, offloaded = (
        fuse_mlir.compile(g.model(), offload=offload).run(g.feeds) for offload in ("none", "all")
    )
    assert np.isnan(generated[0][0]).all()
    assert_close(offloaded, generated)


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_softmax_of_a_special_value_is_all_nan(special):
    g = Graph()
    x = g.normal(M, N)
    x[4, 7] = special
    g.returns(g.Softmax(g.input("x", x)))
    model = fuse_mlir.compile(g.model(), offload="all")
    assert backends(model) == [("softmax", "onednn")]
    assert np.isnan(model.run(g.feeds)[0]).sum(1).tolist() == [N * (row == 4) for row in range(M)]


PARTLY = {
    "'sin' is no post-op": lambda g, y: g.Relu(g.Sin(g.Add(y, g.normal(N)))),
    "left operand of 'sub'": lambda g, y: g.Sub(g.normal(N), y),
    "cannot compute its operand": lambda g, y: g.Add(y, g.Exp(g.input("r", g.normal(M, N)))),
    "to be row-major": lambda g, y: g.Add(y, g.Transpose(g.input("r", g.normal(N, M)))),
    "a scalar, one row, or as large": lambda g, y: g.Mul(y, g.normal(M, 1)),
    "the result is transposed": lambda g, y: g.Transpose(g.Relu(y)),
    "the element type is f16": lambda g, y: g.Cast(y, to=TensorProto.FLOAT16),
    "at most 32 post-ops": lambda g, y: [y := g.Tanh(y) for _ in range(33)][-1],
}


@pytest.mark.parametrize("reason", PARTLY)
def test_rest_of_epilogue_is_generated(reason):
    g = Graph()
    model = check(g.returns(PARTLY[reason](g, dense(g))), offload="all")
    assert [backend for _, backend in backends(model)] == ["onednn", "generated"]
    assert reason in reasons(model)


def test_siblings_become_a_call_each():
    g = Graph()
    x = g.Sin(g.input("x", g.normal(M, K)))
    gate, up = (g.MatMul(x, g.normal(K, N, scale=0.3)) for _ in range(2))
    model = check(g.returns(g.Mul(g.Sigmoid(gate), up), up), offload="all")
    assert backends(model).count(("dense", "onednn")) == 2


@pytest.mark.parametrize("batch", [2, "batch"])
def test_batched_product_reads_heads_in_place(batch):
    g = Graph()
    q, k = (g.input(name, g.normal(2, 7, 3, 5), (batch, 7, 3, 5)) for name in "qk")
    scores = g.MatMul(g.Transpose(q, perm=[0, 2, 1, 3]), g.Transpose(k, perm=[0, 2, 3, 1]))
    model = check(g.returns(g.Softmax(g.Div(scores, 2.3))), offload="all")
    assert backends(model) == [("matmul", "onednn"), ("softmax", "onednn")]


@pytest.mark.parametrize("shift", [False, True])
@pytest.mark.parametrize("scale", [False, True])
def test_norm_with_or_without_scale_and_shift(scale, shift):
    g = Graph()
    y = normalize(g, g.input("x", g.normal(M, N)), eps=0.3)
    y = g.Mul(y, g.normal(N)) if scale else y
    y = g.Add(y, g.normal(N)) if shift else y
    assert backends(check(g.returns(y), offload="all")) == [("layer_norm", "onednn")]


@pytest.mark.parametrize("shape", [(N, 1), (N, N)])
def test_norm_takes_no_scale_that_varies_by_row(shape):
    g = Graph()
    y = g.Mul(normalize(g, g.input("x", g.normal(N, N))), g.normal(*shape))
    assert "only a scale, then a shift" in reasons(check(g.returns(y), offload="all"))


def test_dynamic_rows_from_several_threads():
    g = Graph()
    g.returns(g.LayerNormalization(g.Relu(dense(g, "rows")), g.normal(N), g.normal(N)))
    model = check(g, offload="all", threads=2)
    assert backends(model) == [("dense", "onednn"), ("layer_norm", "onednn")]
    assert model.run({"x": g.normal(0, K)})[0].shape == (0, N)
    x = g.normal(150, K)
    (expected,) = run_onnxruntime(g.model(), {"x": x})
    with ThreadPoolExecutor(4) as pool:
        for (y,) in pool.map(lambda rows: model.run({"x": x[:rows]}), range(1, 151)):
            assert_close([y], [expected[: len(y)]])


def test_one_primitive_runs_in_each_call(tmp_path):
    path = workload("layer_norm_784x128").save(tmp_path)
    script = (
        "import fuse_mlir, numpy, sys\n"
        "model = fuse_mlir.compile(sys.argv[1], offload='all')\n"
        "for _ in range(3): model.run({'x': numpy.ones((1, 784, 128), 'f')})"
    )
    environment = {**os.environ, "ONEDNN_VERBOSE": "2", "PYTHONPATH": os.pathsep.join(sys.path)}
    log = subprocess.check_output([sys.executable, "-c", script, path], env=environment, text=True)
    lines = [line for line in log.splitlines() if ",layer_normalization," in line]
    assert ["create" if ",create" in line else "exec" for line in lines] == [
        "create",
        *["exec"] * 3,
    ]


def test_auto_explains_itself():
    model = check(workload("mlp", small=True))
    assert backends(model) == [("dense", "generated")] * 2
    assert "estimated at" in reasons(model)


@pytest.mark.parametrize(("transposed", "backend"), [(False, "generated"), (True, "onednn")])
def test_auto_offloads_one_row_only_if_it_would_copy_the_weights(transposed, backend):
    g = Graph()
    x, weights = g.input("x", g.normal(1, 1031)), g.input("w", g.normal(1031, 1031, scale=0.03))
    g.returns(g.Gemm(x, weights, transB=int(transposed)))
    assert backends(check(g, threads=2)) == [("dense", backend)]


def test_tuning_keeps_its_times_and_follows_them(tmp_path):
    g = Graph()
    g.returns(g.Add(dense(g, "rows"), g.normal(N)))
    path = tmp_path / "times.json"
    assert "measured at" in reasons(check(g, tune=True, tune_file=path))
    file = json.loads(path.read_text())
    (times,) = file["kernels"].values()
    assert min(times.values()) > 0
    for seconds, backend in ((1, "onednn"), (3, "generated")):
        times.update(generated_seconds=2, offloaded_seconds=seconds)
        path.write_text(json.dumps(file))
        assert backends(check(g, tune=True, tune_file=path)) == [("dense", backend)]


@pytest.mark.parametrize(
    "text", ["", "[]", '{"version": 2, "kernels": {}}', '{"version": 1, "kernels": {"a": 1}}']
)
def test_bad_tuning_file_is_refused_and_kept(text, tmp_path):
    path = tmp_path / "times.json"
    path.write_text(text)
    with pytest.raises(fuse_mlir.Error, match="cannot use the tuning file"):
        check(workload("mlp", small=True), tune=True, tune_file=path)
    assert path.read_text() == text
