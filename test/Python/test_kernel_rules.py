"""A kernel rule chooses among correct fusions, so even one with no conditions changes no result."""

from dataclasses import replace

import pytest

from cases.check import check
from cases.graph import Graph
from cases.growth import FAMILIES
from cases.random_dags.generate import generate as generate_dag
from cases.random_graphs.case import find_fault
from cases.random_graphs.generate import generate as generate_chain

PLANS = [
    "Slice",
    "Pairs",
    "StoredPrologue",
    "Prologue",
    "Epilogue",
    "Siblings",
    "Attention",
    "Scores",
]
RULE = """
Pattern {plan}Of{edge} {{
  let second = op<ftensor.kernel>;
  let fused = As{plan}({edge}(second), second);
  rewrite second with {{ Fuse(fused); }};
}}
"""


@pytest.fixture(scope="module")
def reckless(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "reckless.pdll"
    path.write_text(
        '#include "Fuse/Dialect/Tensor/Transforms/Constraints.pdll"\n'
        + "".join(RULE.format(plan=p, edge=e) for p in PLANS for e in ("Producer", "Sibling"))
    )
    return path


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("generate", [generate_chain, generate_dag], ids=["chain", "dag"])
def test_every_plan_on_every_edge(reckless, generate, seed):
    case = generate(seed)
    options = case.options | {"rules": reckless, "fusion": True}
    assert find_fault(replace(case, options=options)) is None


def computed(g, name, *shape):
    """A map of two inputs, of which the second broadcasts."""
    return g.Mul(g.Tanh(g.input(name, g.normal(*shape))), g.input(f"{name}s", g.normal(shape[-1])))


def many_siblings(g):
    x = g.input("x", g.normal(7, 19))
    return [g.MatMul(x, g.normal(19, 21)) for _ in range(7)]


# What the built-in rules decline, and so what no other test lowers.
DECLINED = {
    "dense": lambda g: [g.MatMul(computed(g, "x", 7, 19), computed(g, "w", 19, 21))],
    "pointwise": lambda g: [g.Conv(computed(g, "x", 1, 5, 7, 9), computed(g, "w", 6, 5, 1, 1))],
    "conv": lambda g: [g.Conv(computed(g, "x", 1, 5, 7, 9), computed(g, "w", 6, 5, 3, 3))],
    "depthwise": lambda g: [
        g.Conv(computed(g, "x", 1, 5, 7, 9), computed(g, "w", 5, 1, 3, 3), group=5)
    ],
    "attention to weights": lambda g: [
        g.MatMul(
            g.Softmax(g.MatMul(g.input("x", g.normal(7, 8)), g.normal(8, 19))), g.normal(19, 5)
        )
    ],
    "many siblings": many_siblings,
}


@pytest.mark.parametrize("name", DECLINED)
def test_fusions_that_do_not_pay(reckless, name):
    g = Graph()
    g.returns(*DECLINED[name](g))
    usual = check(g, offload="none").report()["kernels"]
    assert len(check(g, offload="none", rules=reckless).report()["kernels"]) < len(usual)


def test_a_rule_keeps_to_the_limits(reckless):
    """Each step reads the last one twice, so inlining them all would take exponential time."""
    graph = FAMILIES["transposed_diamonds"](40, False)
    kernels = check(graph, rules=reckless).report()["kernels"]
    assert any("PrologueOfProducer" in kernel["rules"] for kernel in kernels)
    assert len(kernels) > 1
