"""The wheel in one process with packages that have their own LLVM, MLIR, protobuf or OpenMP."""

import os
import subprocess
import sys

import pytest
from installed import SHARED

START = """
import os, sys, numpy as np
ONES = np.ones((256, 256), np.float32)
"""

# Each of these imports its package, and makes `work`, which uses it and checks the result.
FUSE = """
import fuse_mlir
from installed import FEEDS, MINILM
def work():
    global hidden
    (hidden,) = fuse_mlir.compile(MINILM, threads=2).run(FEEDS)
    (offloaded,) = fuse_mlir.compile(MINILM, threads=2, offload="all").run(FEEDS)
    np.testing.assert_allclose(offloaded, hidden, atol=1e-4, equal_nan=False)
"""
NEIGHBOURS = {
    "torch": """
import torch
def work():
    torch.set_num_threads(2)
    assert (torch.from_numpy(ONES) @ torch.from_numpy(ONES) == 256).all()
""",
    "jax": """
import jax
def work():
    assert (jax.jit(lambda x: x @ x)(ONES) == 256).all()
""",
    "iree": """
import iree.compiler.api as api, iree.compiler.ir, iree.runtime
def work():
    # Through the API, since the tools run in a process of their own.
    session = api.Session()
    session.set_flags("--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=generic")
    invocation, output = session.invocation(), api.Output.open_membuffer()
    assert invocation.parse_source(api.Source.wrap_buffer(session, b'''
        func.func @f(%x: tensor<256x256xf32>) -> tensor<256x256xf32> {
          %y = arith.addf %x, %x : tensor<256x256xf32>
          return %y : tensor<256x256xf32>
        }'''))
    assert invocation.execute()
    invocation.output_vm_bytecode(output)
    module = iree.runtime.load_vm_flatbuffer(bytes(output.map_memory()), driver="local-task")
    assert (module.f(ONES).to_host() == 2).all()
""",
    "onnxruntime": """
import onnx, onnxruntime
from installed import FEEDS, MINILM
def work():
    global expected
    onnx.checker.check_model(MINILM)
    (expected,) = onnxruntime.InferenceSession(MINILM).run(None, FEEDS)
""",
}

CHECKS = {
    "torch": """
assert len({word for word in open("/proc/self/maps").read().split() if "libgomp" in word}) == 1
layer, x = torch.nn.Linear(256, 8), torch.from_numpy(ONES)
import warnings
warnings.filterwarnings("error", "(?i).*eager")
with torch.no_grad():
    torch.testing.assert_close(torch.compile(layer, backend="fuse")(x), layer(x))
""",
    "onnxruntime": "np.testing.assert_allclose(hidden, expected, atol=1e-4)",
}


@pytest.mark.parametrize("fuse_first", [True, False])
@pytest.mark.parametrize("neighbour", NEIGHBOURS)
def test_both_work(neighbour, fuse_first):
    first, second = (FUSE, NEIGHBOURS[neighbour])[:: 1 if fuse_first else -1]
    steps = START, first, "work(); again = work", second, "work(); again()"
    script = "\n".join([*steps, CHECKS.get(neighbour, "")])
    variables = {**os.environ, "PYTHONPATH": f"{SHARED / 'Install'}:/opt"}
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
