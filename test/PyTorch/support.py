import contextlib
import warnings

import pytest
import torch

from fuse_mlir.torch_backend import EagerFallbackWarning

# Eager's result is always right, so a test that it was Fuse's must forbid the fallback.
no_fallback = pytest.mark.filterwarnings("error:Fuse leaves")


@contextlib.contextmanager
def one_warning(reason):
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    (message,) = [str(w.message) for w in caught if w.category is EagerFallbackWarning]
    assert reason in message


def fused(function, **arguments):
    return torch.compile(function, backend="fuse", **arguments)


def mlp():
    layers = torch.nn.Linear(19, 37), torch.nn.GELU(), torch.nn.Linear(37, 5)
    return torch.nn.Sequential(*layers).eval()


def check(compiled, function, *arguments, **keywords):
    got, want = compiled(*arguments, **keywords), function(*arguments, **keywords)
    torch.testing.assert_close(got, want, rtol=1e-5, atol=2e-5)
    return got, want
