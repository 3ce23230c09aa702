"""The reference workloads and the traps: right results, in the expected kernels."""

import platform

import pytest

from cases.check import check
from cases.traps import TRAPS
from cases.workloads import WORKLOADS, workload

CPUS = ["native", "x86-64-v3"] if platform.machine() == "x86_64" else ["native"]


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("name", WORKLOADS)
def test_small_workload(name, cpu):
    check(workload(name, small=True), cpu=cpu)


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name):
    check(workload(name))


@pytest.mark.parametrize("baseline", ["fusion", "vectorize"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_baseline(name, baseline):
    check(workload(name, small=True), **{baseline: False})


@pytest.mark.parametrize("name", TRAPS)
def test_trap(name):
    check(TRAPS[name]())


@pytest.mark.parametrize(
    ("name", "cause"), [("norm_with_fourth_power", "exponent"), ("norm_over_first_axis", "ax")]
)
def test_near_miss_is_explained(name, cause):
    graph = TRAPS[name]()
    misses = [miss for miss in check(graph).report()["missed"] if miss["rule"] == "layer_norm"]
    assert any(cause in miss["reason"] for miss in misses), misses
    assert {miss["node"] for miss in misses} <= {node.name for node in graph.nodes}
