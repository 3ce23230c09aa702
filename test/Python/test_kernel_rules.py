"""A kernel rule chooses among correct fusions, so even one with no conditions changes no result."""

from dataclasses import replace

import pytest

from cases.check import check
from cases.growth import FAMILIES
from cases.random_dags.generate import generate as generate_dag
from cases.random_graphs.case import find_fault
from cases.random_graphs.generate import generate as generate_chain

PLANS = ["Slice", "StoredPrologue", "Prologue", "Epilogue", "Siblings", "Attention", "Scores"]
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


def test_a_rule_keeps_to_the_limits(reckless):
    """Each step reads the last one twice, so inlining them all would take exponential time."""
    graph = FAMILIES["transposed_diamonds"](40, False)
    kernels = check(graph, rules=reckless).report()["kernels"]
    assert any("PrologueOfProducer" in kernel["rules"] for kernel in kernels)
    assert len(kernels) > 1
