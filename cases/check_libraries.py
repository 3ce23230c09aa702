"""Checks that libraries give the same results with `patch_onnxruntime` as without."""

from __future__ import annotations

import sys
from unittest import mock

import numpy as np

import fuse_mlir
from cases.libraries import Scenario, choose_scenarios

TOLERANCE = 1e-5
QUANTIZED_MARGIN = 1.1


def check(name: str, scenario: Scenario) -> bool:
    theirs, ours = scenario.load_both()
    want = theirs()
    run = fuse_mlir.Model.run
    with mock.patch.object(fuse_mlir.Model, "run", autospec=True, side_effect=run) as spy:
        got = ours()
    if isinstance(want, str):
        agrees, result = bool(want) and got == want, repr(got)
        result += "" if agrees else f" instead of {want!r}"
    elif scenario.load_exact:
        # The last bit of a float decides how an activation rounds, so no two runtimes agree.
        exact = np.asarray(scenario.load_exact()())
        error, allowed = (np.linalg.norm(x - exact) / np.linalg.norm(exact) for x in (got, want))
        agrees = bool(error <= QUANTIZED_MARGIN * allowed)
        result = f"{error:.1%} from f32, where ONNX Runtime is {allowed:.1%}"
    else:
        error = np.abs(got - want).max()
        agrees, result = error <= TOLERANCE, f"error {error:.1e}"
    passes = agrees and spy.called
    print(f"{'ok' if passes else 'FAILED':6} {name}: {result}, in {spy.call_count} calls of Fuse")
    return bool(passes)


def main() -> None:
    scenarios = choose_scenarios("cases.check_libraries", __doc__)
    passed = [check(name, scenario) for name, scenario in scenarios.items()]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
