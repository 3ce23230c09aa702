"""The commands and rules in the docs do what the docs say. scripts/docs.py checks the outputs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cases.programs import BIN

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)
    return [text for kind, text in found if kind == language]


def from_page(fragment, language="sh", page="tutorial.md"):
    (block,) = [text for text in blocks(page, language) if fragment in text]
    return block


@pytest.fixture
def folder(tmp_path):
    """The examples, with the rules as the page prints them."""
    shutil.copytree(ROOT / "examples" / "tutorial", tmp_path, dirs_exist_ok=True)
    (tmp_path / "multiply_add.pdll").write_text(from_page("Pattern ProductFirst", ""))
    (tmp_path / "recompute.pdll").write_text(from_page("Pattern RecomputeInReduction", ""))
    return tmp_path


@pytest.fixture
def run(folder):
    def run(script, succeeds=True):
        path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert (done.returncode == 0) == succeeds, done.stdout
        return done.stdout

    return run


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def kinds(report):
    return re.findall(r"^ +\d+  (\w+)", report, re.M)


def test_the_graph_rule_replaces_the_built_in_one(run):
    command = from_page("disable=multiply_add")
    assert "fgraph.fma" in run(command)
    assert "fgraph.fma" not in run(command.replace(" rules=multiply_add.pdll", ""))


def test_addition_needs_both_patterns(run, folder):
    rules = folder / "multiply_add.pdll"
    rules.write_text(rules.read_text().partition("// c + a * b")[0])
    assert "fgraph.fma" not in run(from_page("disable=multiply_add"))


def test_is_float_keeps_integers_out(run, folder):
    command = from_page("disable=multiply_add")
    edit(folder / "multiply_add.mlir", "f32", "i32")
    assert "fgraph.fma" not in run(command)
    edit(folder / "multiply_add.pdll", "IsFloat(product);", "")
    assert "makes an invalid 'fgraph.fma'" in run(command, succeeds=False)


def test_has_one_use_keeps_a_product_single(run, folder):
    command = from_page("disable=multiply_add")
    edit(folder / "multiply_add.mlir", "-> !t", "-> (!t, !t)")
    edit(folder / "multiply_add.mlir", "return %sum : !t", "return %sum, %product : !t, !t")
    assert "fgraph.fma" not in run(command)
    edit(folder / "multiply_add.pdll", "HasOneUse(product);", "")
    assert {"fgraph.mul", "fgraph.fma"} <= set(run(command).split())


def test_verify_passes_the_true_rule_and_names_the_false_one(run):
    assert "verified" in run(from_page("--rules=multiply_add.pdll --verify"))
    assert "made by the rules ProductSecond" in run(from_page("swapped.pdll"), succeeds=False)


def test_the_kernel_rule_does_what_no_built_in_one_does(run):
    assert kinds(run(from_page("errors.mlir --report"))) == ["elementwise", "reduce", "reduce"]
    report = run(from_page("--rules=recompute.pdll"))
    assert kinds(report) == ["reduce", "reduce"]
    assert report.count("rules: RecomputeInReduction") == 2
    assert "verified" in report


def test_the_mlp_is_two_kernels(run):
    command = from_page("mlp.mlir --report").strip() + " --offload=none"
    report = run(command)
    assert kinds(report) == ["dense", "dense"]
    assert "verified" in report
    assert "vector.contract" in run(
        "fuse-opt mlp.mlir --fuse-transformer-pipeline='stop-after=bufferize offload=none'"
    )


def test_the_kernel_rule_of_the_reference(run, folder):
    rule = from_page("Pattern ActivationIntoDense", "", "fusion-rules.md")
    (folder / "dense.pdll").write_text(rule)
    report = run("fuse-run mlp.mlir --rules=dense.pdll --report --verify --offload=none")
    assert "ActivationIntoDense" in report
