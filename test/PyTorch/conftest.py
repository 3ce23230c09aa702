"""These tests need PyTorch, so `scripts/test-pytorch` runs them and `scripts/test` does not."""

import functools
import logging
import sys
import tomllib
from pathlib import Path

import pytest
import torch
from torch.onnx._internal.exporter._registration import ONNXRegistry


def pytest_configure():
    # pytest would add its handlers to this logger, and PyTorch then records every step of a trace.
    torch._logging._internal.trace_log = logging.Logger("unhandled")


def pytest_addoption(parser):
    parser.addoption("--share", type=float, default=0.1, help="of the operators' samples; 1 is all")
    parser.addoption("--seed", type=int, default=0, help="chooses the samples and their values")


@pytest.fixture(scope="session", autouse=True)
def entry_point(tmp_path_factory):
    """The metadata that installing the package leaves, without building a wheel."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    ((name, target),) = project["entry-points"]["torch_dynamo_backends"].items()
    folder = tmp_path_factory.mktemp("site") / "fuse_mlir-0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Name: fuse-mlir\nVersion: 0\n")
    (folder / "entry_points.txt").write_text(f"[torch_dynamo_backends]\n{name} = {target}\n")
    sys.path.append(str(folder.parent))


@pytest.fixture(scope="session", autouse=True)
def one_registry():
    """Each export would spend most of its time on building the same table of translations."""
    with pytest.MonkeyPatch.context() as patch:
        cached = functools.cache(ONNXRegistry.from_torchlib)
        patch.setattr(ONNXRegistry, "from_torchlib", staticmethod(cached))
        yield


@pytest.fixture(autouse=True)
def inference():
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def compilations(caplog):
    """Gives, for each compilation so far, its kernels, inputs and constant weights."""
    caplog.set_level(logging.INFO, "fuse_mlir")
    return lambda: [r.args for r in caplog.records if r.name.startswith("fuse_mlir")]
