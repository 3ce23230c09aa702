"""What the docs show, and needs no C compiler."""

import json
import pickle

import numpy as np
import pytest
from installed import AARCH64, FEEDS, MINILM, read_machine, readme_blocks, readme_commands, shell

import fuse_mlir


def test_the_readmes_python():
    exec(readme_blocks("python")[0], names := {})
    (hidden,) = names["outputs"]
    assert hidden.shape == (1, 4, 384) and np.isfinite(hidden).all()
    assert "attention" in {kernel["kind"] for kernel in names["model"].report()["kernels"]}


@pytest.mark.parametrize("command", readme_commands("fuse-opt", "fuse-run", "fuse-translate"))
def test_the_readmes_commands(command):
    shell(command)


def test_fuse_opt_has_upstreams_dialects_and_passes(folder):
    (folder / "in.mlir").write_text("""func.func @f(%x: complex<f32>) -> f32 {
      %y = complex.re %x : complex<f32>
      return %y : f32
    }""")
    assert "llvm.extractvalue" in shell("fuse-opt in.mlir --convert-to-llvm")


def test_the_language_server(folder):
    start = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"capabilities": {}}}
    end = [{"jsonrpc": "2.0", "id": 1, "method": "shutdown"}, {"jsonrpc": "2.0", "method": "exit"}]
    (folder / "in").write_text("".join(f"{json.dumps(x)}\n// -----\n" for x in (start, *end)))
    assert "hoverProvider" in shell("fuse-lsp-server --lit-test <in")


def test_a_graph_rule():
    pipeline = "stop-after=normalize disable=multiply_add"
    command = "cd examples/tutorial; fuse-opt multiply_add.mlir --fuse-transformer-pipeline='{}'"
    assert "fgraph.fma" not in shell(command.format(pipeline))
    assert "fgraph.fma" in shell(command.format(f"{pipeline} rules=multiply_add.pdll"))


def test_a_kernel_rule():
    tutorial = "examples/tutorial"
    model = fuse_mlir.compile(f"{tutorial}/errors.mlir", rules=f"{tutorial}/recompute.pdll")
    assert "RecomputeInReduction" in model.report()["kernels"][0]["rules"]


def test_a_wrong_rule_is_located(folder):
    (folder / "wrong.pdll").write_text("Pattern {\n  erase absent;\n}")
    with pytest.raises(fuse_mlir.Error, match=r"wrong\.pdll:2:9: error: undefined reference"):
        fuse_mlir.compile("examples/tutorial/errors.mlir", rules="wrong.pdll")


def test_an_object_for_arm(folder):
    arm = "--target=aarch64-linux-gnu --cpu=neoverse-v1"
    shell(f"fuse-translate --emit-object {arm} examples/encoder_layer.mlir -o arm.o")
    assert read_machine(folder / "arm.o") == AARCH64


def test_onednn_and_pickles():
    generated = fuse_mlir.compile(MINILM, offload="none")
    offloaded = pickle.loads(pickle.dumps(fuse_mlir.compile(MINILM, offload="all")))
    assert "onednn" in {kernel["backend"] for kernel in offloaded.report()["kernels"]}
    np.testing.assert_allclose(offloaded.run(FEEDS)[0], generated.run(FEEDS)[0], atol=1e-4)
